import sys

import pytest

from tests.endurance import soak


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, and uses libcurl")
def test_a_few_seconds_of_the_soak(server):
    assert soak.run(server, 2, "both") == 0
