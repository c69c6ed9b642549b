"""The chunks that the core gives an upload."""

import pytest

import tffs
from tests.conformance.minimal import Minimal, Upload, held
from tffs.testing._kit import noise

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def chunks_of(serve):
    def write(size, declared, **settings):
        sizes, data = [], noise(MIB) * (size // MIB) + b"end"

        class Recording(Upload):
            def write(self, data):
                sizes.append(len(data))
                super().write(data)

        root = serve(type("Declaring", (Minimal,), {"upload": Recording, **declared}))
        with tffs.filesystem("kit", **settings).open(f"{root}/file", "wb") as file:
            for start in range(0, len(data), 100_000):
                file.write(data[start : start + 100_000])
        assert held("top/root/file")[1] == data
        return sizes

    return write


@pytest.mark.parametrize("remote", [True, False])
@pytest.mark.parametrize(("least", "due"), [(MIB, MIB), (1_000_000, MIB), (1, 256 * KIB)])
def test_no_chunk_but_the_last_is_below_the_least_size(chunks_of, remote, least, due):
    sizes = chunks_of(3 * MIB, {"remote": remote, "least_chunk_size": least}, chunk_size=256 * KIB)
    assert sizes == [due] * (3 * MIB // due) + [3]


def test_a_driver_that_states_no_least_size_gets_chunks_of_one_size(chunks_of):
    assert chunks_of(96 * MIB, {"remote": True}) == [16 * MIB] * 6 + [3]
