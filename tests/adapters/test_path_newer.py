"""The members that pathlib gained from Python 3.12 to 3.15, and those for local disk."""

import os
import pathlib
import posixpath

import pytest

import tffs
from tests.adapters.test_path_files import plant, under
from tffs import Path
from tffs.errors import UnimplementedError


def test_every_member_of_this_pythons_pathlib_is_there():
    missing = {name for name in dir(pathlib.Path) if name[0] != "_"} - set(dir(Path))
    assert missing <= {"is_reserved", "link_to"}  # since removed from pathlib


@pytest.mark.parametrize(
    ("path", "pattern", "matches"),
    [
        ("a/b.py", "a/*.py", True),
        ("a/b.py", "*.py", False),
        ("/a/b/c.py", "/a/**", True),
        ("/a", "/a/**", False),
        ("/a/b/c.py", "**/*.py", True),
        ("/a/b.py", "*/a/b.py", False),
        ("a/b.py", "/**", False),
        ("", "**", True),
        ("gs://b/x/y/c.py", "gs://b/**/c.py", True),
        ("gs://b/c.py", "gs://*/**/?.py", True),
        ("gs://b/c.py", "**/*.py", True),
        ("gs://b/c.py", "b/c.py", False),
        ("gs://b/c.py", "ram://**", False),
        ("gs://b/x//c.py", "gs://b/x/c.py", False),
        ("gs://b/" + "a/" * 200 + "b", "**/a/" * 40 + "c", False),
    ],
)
def test_full_match(path, pattern, matches):
    assert Path(path).full_match(pattern) is matches


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("data/*.csv", ["DATA/É-.Csv", "Data/b.CSV", "data/a.csv"]),
        ("**/[A-B].csv", ["Data/b.CSV", "data/a.csv"]),
        ("*/[!A].*", ["Data/b.CSV"]),
        ("*/é[x-].*", ["DATA/É-.Csv"]),
    ],
)
def test_ignoring_case(root, pattern, names):
    base = plant(Path(root), "data/a.csv", "Data/b.CSV", "DATA/É-.Csv")
    assert under(base, base.glob(pattern, case_sensitive=False)) == names
    assert under(base, base.rglob(pattern, case_sensitive=False)) == names
    assert all(Path(name).full_match(pattern, case_sensitive=False) for name in names)
    assert all((base / name).match(pattern, case_sensitive=False) for name in names)
    assert under(base, base.glob(pattern, case_sensitive=True)) != names


def test_uris_and_anchors():
    for path in Path("gs://b/a %41#?"), Path("/a b/%41#?"):
        assert Path.from_uri(path.as_uri()) == path
        assert (path.drive + path.root, path.parser) == (path.anchor, posixpath)
    with pytest.raises(ValueError, match="no scheme"):
        Path.from_uri("/a")
    assert (str(Path.cwd()), str(Path.home()), bytes(Path("é"))) == (os.getcwd(), os.path.expanduser("~"), "é".encode())


def test_a_subclass_hands_its_state_on(root):
    class Tagged(Path):
        def __init__(self, *segments, tag):
            super().__init__(*segments)
            self.tag = tag

        def with_segments(self, *segments):
            return Tagged(*segments, tag=self.tag)

    base = plant(Tagged(root, tag=7), "d/a.txt")
    file = base / "d/a.txt"
    derived = [file.parent, file.parents[1], file.with_suffix(".b"), file.relative_to(base), file.resolve()]
    derived += [*base.iterdir(), *base.rglob("*"), next(base.walk())[0], file.copy_into(root).move(f"{root}/b")]
    assert {path.tag for path in derived} == {7}


def test_info_from_a_listing_costs_no_request(server):
    tffs.configure(stat_ttl=0)
    for name in "both", "both/a", "dir/a", "file":
        server.put(name, b"")
    children = list(Path(server.url("")).iterdir())
    server.log.clear()

    answers = [(each.name, each.info.is_file(), each.info.is_dir(), each.info.exists()) for each in children]
    assert answers == [("both", True, True, True), ("dir", False, True, True), ("file", True, False, True)]
    assert not any(each.info.is_symlink() for each in children) and server.log == []


def test_info_keeps_its_answers(root):
    path = plant(Path(root), "a") / "a"
    assert path.info.is_file()
    path.unlink()
    assert (path.info.is_file(), path.is_file(), Path(path).info.is_file()) == (True, False, False)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_copy_and_move(root, tmp_path_factory, elsewhere):
    base = plant(Path(root), "d/a", "d/e/b", "f")
    other = Path(tmp_path_factory.mktemp("other")) if elsewhere else base
    plant(other, "in/old", "out/old")

    assert (base / "f").copy(other / "in/old").read_text() == "f"
    assert (base / "d").copy_into(str(other / "in")) == other / "in/d"
    with pytest.raises(FileExistsError):
        (base / "d").copy(other / "in")
    assert (base / "d").move_into(other / "out") == other / "out/d"
    assert (base / "f").move(other / "out/old").read_text() == "f"

    for top in other / "in", other / "out":
        assert under(top, top.rglob("*")) == ["d", "d/a", "d/e", "d/e/b", "old"]
    assert not (base / "d").exists() and not (base / "f").exists()


@pytest.mark.parametrize("options", [{}, {"preserve_metadata": True}])
def test_a_copy_or_move_onto_itself_changes_nothing(root, options):
    base = plant(Path(root), "d/a")
    for call in (
        lambda: (base / "d/a").copy_into(base / "d", **options),
        lambda: (base / "d").copy_into(base / "d", **options),
        lambda: (base / "d/a").move_into(base / "d"),
        lambda: (base / "d/..").copy_into(base / "e", **options),
    ):
        with pytest.raises(ValueError, match=r"same|itself|no name"):
            call()
    with pytest.raises(FileNotFoundError):
        (base / "missing").copy(base / "e", **options)
    assert under(base, base.rglob("*")) == ["d", "d/a"] and (base / "d/a").read_text() == "d/a"


def test_samefile(root):
    base = plant(Path(root), "a", "b")
    assert (base / "a").samefile(f"{root}/a".replace("gs://", "tffs://")) and not (base / "a").samefile(base / "b")
    with pytest.raises(FileNotFoundError):
        (base / "a").samefile(base / "c")


def test_links_and_metadata_on_local_disk(tmp_path):
    base = plant(Path(tmp_path), "d/a", "outside/b")
    link, dangling = base / "d/link", base / "dangling"
    link.symlink_to("../outside")
    dangling.symlink_to("nowhere")
    (base / "hard").hardlink_to(base / "d/a")
    (base / "d/a").chmod(0o640)
    os.utime(base / "d/a", (1, 1))

    assert (link.is_symlink(), link.is_dir(), link.is_dir(follow_symlinks=False)) == (True, True, False)
    assert (dangling.exists(), dangling.exists(follow_symlinks=False)) == (False, True)
    assert (dangling.lstat().st_mode, dangling.readlink()) == (os.lstat(dangling).st_mode, Path("nowhere"))
    assert [each.name for each in base.iterdir() if each.info.is_symlink()] == ["dangling"]
    assert (base / "hard").samefile(base / "d/a") and not (base / "d/a/under").is_symlink()
    assert (base.owner(), base.group()) == (tmp_path.owner(), tmp_path.group())
    assert under(base, (base / "d").rglob("b")) == []
    assert under(base, (base / "d").rglob("b", recurse_symlinks=True)) == ["d/link/b"]

    kept = (base / "d").copy(base / "kept", follow_symlinks=False, preserve_metadata=True)
    assert (kept / "link").is_symlink() and dangling.copy_into(kept, follow_symlinks=False).is_symlink()
    assert ((kept / "a").stat().st_mtime, (kept / "a").stat().st_mode & 0o777) == (1, 0o640)
    assert not ((base / "d").copy(base / "followed") / "link").is_symlink()
    with pytest.raises(UnimplementedError, match="d/link"):
        (base / "d").copy("ram://links/d", follow_symlinks=False)
    assert not tffs.exists("ram://links/d")

    (base / "x/y/z").mkdir(0o750, parents=True, parent_mode=0o700)
    assert [(base / name).stat().st_mode & 0o777 for name in ("x", "x/y", "x/y/z")] == [0o700, 0o700, 0o750]


def test_a_bucket_has_no_links_devices_or_modes(server):
    path = plant(Path(server.url("top")), "a") / "a"
    server.log.clear()
    questions = "is_symlink is_mount is_junction is_fifo is_socket is_block_device is_char_device"
    assert not any(getattr(path, name)() for name in questions.split()) and server.log == []
    assert path.lstat() == path.stat() and path.is_file(follow_symlinks=False)
    for call in path.readlink, path.owner, path.group, lambda: path.chmod(0), lambda: path.symlink_to("b"):
        with pytest.raises(UnimplementedError, match="only a local path"):
            call()
