"""Delta tables by name, through Thrift."""

from tests.cluster.direct import test_operations
from tests.tables import test_delta_by_name

given_metastore, root = test_operations.given_metastore, test_delta_by_name.root

globals().update({name: test for name, test in vars(test_delta_by_name).items() if name.startswith("test_")})
