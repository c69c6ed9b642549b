import pytest

from tests.faults.helpers import configure


@pytest.fixture(autouse=True)
def _small_and_impatient(_fresh_process):
    configure()


@pytest.fixture(params=["server", "bare"])
def either(request):
    """GCS with its real rules, and then the emulator as users run it."""
    return request.getfixturevalue(request.param)
