"""Where a path really leads, and keeping a copy inside its destination."""

from __future__ import annotations

import os
from contextlib import suppress

from tffs._base import uri
from tffs._files import directories
from tffs._mounts import Location
from tffs.errors import FailedPreconditionError, InvalidArgumentError, NotDirectoryError, NotFoundError
from tffs.plugin import Stat


def real_path(at: Location) -> str:
    """The path with its links resolved, and with a final slash."""
    return at.store.real_path(at.path)


def same_scheme(first: Location, second: Location) -> bool:
    """Whether their real paths can be compared."""
    return first.mount.scheme == second.mount.scheme


def is_within(at: Location, top: Location) -> bool:
    """Whether `at` is the directory `top`, or under it."""
    return same_scheme(at, top) and real_path(at).startswith(real_path(top))


def same_file(first: Location, second: Location) -> bool:
    """A link is the same as the file or directory that it leads to."""
    return same_scheme(first, second) and real_path(first) == real_path(second)


def same_entry(first: Location, second: Location) -> bool:
    """Whether they are one name in one directory. A link differs from what it leads to."""
    (parent, _, name), (other_parent, _, other_name) = first.path.rpartition("/"), second.path.rpartition("/")
    return name == other_name and same_file(
        first.to(uri.as_directory(parent)), second.to(uri.as_directory(other_parent))
    )


def is_link(at: Location) -> bool:
    with suppress(NotFoundError):
        if "lstat" in at.store.capabilities:
            return at.store.fresh_stat(at.path.rstrip("/") or at.path, of_link=True).is_link
    return False


def refuse_link(at: Location) -> None:
    if is_link(at):
        raise NotDirectoryError("it is a symbolic link; `remove` deletes the link itself", at.url)


def inside(root: Location, relative: str) -> Location:
    """The path `relative` under `root`. Where directories are real, a name that would leave `root` is refused."""
    if not root.store.is_object_store:
        names = relative.removesuffix("/").split("/")
        if relative and any(name in ("", ".", "..") or "\0" in name or _is_windows_path(name) for name in names):
            raise InvalidArgumentError(f"the name {relative!r} would not stay inside {root.url!r}; rename it first")
    return root.to(root.prefix + relative)


def strictly_inside(root: Location, relative: str) -> Location:
    """As `inside`, and refusing a link on the way, through which the write would replace a file that nobody named."""
    at = inside(root, relative)
    if not root.store.is_object_store:
        without_links = uri.as_directory(real_path(root) + relative)
        if real_path(at).casefold() != without_links.casefold():  # a store may respell the case
            raise InvalidArgumentError(f"a symbolic link would lead it out of {at.url!r}; remove the link")
    return at


def existing_target(at: Location) -> Stat | None:
    """What is at a path inside a destination. A link is refused, since a copy would be written through it."""
    try:
        found = at.store.fresh_stat(at.path, of_link=True)
    except (NotFoundError, NotDirectoryError):
        return None
    if found.is_link:
        raise FailedPreconditionError(f"{at.url!r} is a symbolic link, which could lead the copy elsewhere; remove it")
    return found


def make_directory(at: Location) -> None:
    """Make a real directory or a marker, unless there is one."""
    if not at.in_object_store:
        directories.makedirs(at, exist_ok=True)
    elif "/" in at.prefix[:-1] or not directories.has_directory(at):  # a bucket takes no marker
        directories.mark(at)


def make_real_directory(at: Location, *, exist_ok: bool = True) -> None:
    """Make a directory and those above it, in a store that needs them. An object store gets no marker."""
    if not at.in_object_store:
        directories.makedirs(at, exist_ok=exist_ok)


def make_parent(at: Location) -> None:
    """Make the directories above a file, in a store that needs them."""
    if parent := at.path.rstrip("/").rpartition("/")[0]:
        make_real_directory(at.to(parent))


def _is_windows_path(name: str) -> bool:
    return os.name == "nt" and ("\\" in name or ":" in name)
