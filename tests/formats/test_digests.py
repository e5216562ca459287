"""The digest that stands in for rows which do not fit in memory."""

import itertools
import random

import pyarrow as pa
import pytest

from airflow_provider_layout.formats.arrow.digests import Digest
from tests.formats.generated import LEAVES, exact_rows, random_schema, random_tables, seeds


def digest(table, cuts=()):
    found = Digest()
    for start, end in itertools.pairwise([0, *sorted(cuts), table.num_rows]):
        for piece in table.slice(start, end - start).to_batches():
            found.add(piece)
    return found


@pytest.mark.parametrize("seed", seeds(25))
def test_it_tells_any_two_rows_apart_however_they_are_cut(seed):
    rng = random.Random(seed)
    schema = random_schema(rng, LEAVES)
    table = pa.concat_tables(random_tables(rng, schema)).combine_chunks()
    whole, rows = digest(table), range(table.num_rows)

    assert whole.differing_column(digest(table, rng.choices(rows, k=5))) is None
    for one, other in (rng.choices(rows, k=2) for _ in range(5)):
        for name in table.schema.names:
            column = table.select([name])
            changed = column.take([other if row == one else row for row in rows])
            is_same = exact_rows(column.slice(one, 1)) == exact_rows(column.slice(other, 1))
            assert digest(column).differing_column(digest(changed)) == (None if is_same else name)
