import pytest

from tests.faults.helpers import configure


@pytest.fixture(autouse=True)
def _small_and_impatient(_fresh_process):
    """With a stat TTL that outlasts the test, so that a stale cache entry always shows."""
    configure(stat_ttl=3600)
