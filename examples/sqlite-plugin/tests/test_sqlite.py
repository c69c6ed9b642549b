import fsspec
import pytest

import tffs
from tffs.testing import DriverTests


class TestSqlite(DriverTests):
    @pytest.fixture
    def root(self, tmp_path):
        return f"sqlite://{tmp_path}/files.db/root"


def test_looking_makes_no_database(tmp_path):
    assert not tffs.exists(f"sqlite://{tmp_path}/files.db/name")
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_database_is_not_a_missing_file(tmp_path):
    (tmp_path / "files.db").write_text("not a database " * 100)
    with pytest.raises(tffs.errors.UnknownError, match="not a database"):
        tffs.exists(f"sqlite://{tmp_path}/files.db/name")


def test_fsspec_reaches_it(tmp_path):
    with fsspec.open(f"tffs+sqlite://{tmp_path}/files.db/name", "w") as file:
        file.write("hello")
    assert tffs.read_text(f"sqlite://{tmp_path}/files.db/name") == "hello"
