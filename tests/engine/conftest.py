import pytest

from airflow_provider_layout.engine.commit import batch


@pytest.fixture(autouse=True)
def _no_wait_for_listings(request, monkeypatch):
    if "with_readers" not in request.keywords:
        monkeypatch.setattr(batch, "LISTING_SECONDS", 0)
