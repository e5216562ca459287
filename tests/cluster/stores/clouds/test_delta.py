"""A Delta table on Google Cloud Storage and Azure."""

from tests.tables import delta


def test_it_is_compacted_and_restored(store, location, direct, tmp_path):
    delta.check_on(store, location, direct, tmp_path)
