from typing import NamedTuple

import pytest

from tffs._cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert (self.status, self.err) == (0, "")
        return self.out.splitlines()

    def failed(self, words, status=1):
        assert self.status == status
        assert self.err.startswith("tffs: ") and self.err.count("\n") == 1
        assert words in self.err


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run the command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Ran(main(arguments), *capfd.readouterr())
