"""Retentions by the calendar."""

from datetime import datetime

import pytest

from airflow_provider_layout.model.ages import retention
from airflow_provider_layout.model.codec import encode


@pytest.mark.parametrize(
    ("written", "stored", "cutoff"),
    [
        ("13 months", "13 months", datetime(2023, 2, 28, 5)),
        ("1mo", "1 month", datetime(2024, 2, 29, 5)),
        (" 7 Years ", "7 years", datetime(2017, 3, 31, 5)),
        ("24 months", "2 years", datetime(2022, 3, 31, 5)),
        ("1.5y", "18 months", datetime(2022, 9, 30, 5)),
        ("1 year 3 months 2 days", "15 months 2d", datetime(2022, 12, 29, 5)),
        ("1000 years", "1000 years", datetime(1024, 3, 31, 5)),
        ("90 days", "90d", datetime(2024, 1, 1, 5)),
    ],
)
def test_months_and_years_are_the_calendars(written, stored, cutoff):
    assert (encode(retention(written)), datetime(2024, 3, 31, 5) - retention(written)) == (stored, cutoff)
    assert retention(stored) == retention(retention(written)) == retention(written)


@pytest.mark.parametrize(
    "written",
    ["6m", "3M", "1.5 months", "-1 month", "1,5 years", "1 year 6", "1 year 6m", "months", "1001y", "1 monthly"],
)
def test_an_unclear_age_is_refused(written):
    with pytest.raises(ValueError, match=written):
        retention(written)
