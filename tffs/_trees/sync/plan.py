"""From the listings of two trees to the directories to make, the files to copy and the rest to delete."""

from __future__ import annotations

from contextlib import suppress

from tffs._files import directories
from tffs._files.paths import existing_target, inside, is_within, make_directory
from tffs._mounts import Location
from tffs._trees import overlap
from tffs._trees.failures import Failures
from tffs._trees.job import Job
from tffs._trees.sync import compare as comparison
from tffs._trees.sync.filters import Filter
from tffs._trees.sync.listing import Side, add_parents, list_side, parent
from tffs.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    IsDirectoryError,
    NotDirectoryError,
    NotFoundError,
    OpError,
    PermissionDeniedError,
)
from tffs.plugin import Stat

_LEFTOVER = ".tffs-part-"  # how the temporary files of an unfinished write are named
_MARKERS_AHEAD = 32


class Plan:
    """Building one lists both sides and makes the target's directories. What cannot be copied goes to `failures`.

    Attributes:
        jobs: the files to copy, or to read in order to tell.
        unchanged: how many the listings alone show to be the same.
    """

    def __init__(
        self,
        source: Location,
        target: Location,
        chosen: Filter,
        failures: Failures,
        *,
        compare: bool,
        delete: bool,
        dry_run: bool,
    ) -> None:
        self.jobs: list[Job] = []
        self.unchanged = 0
        self._source, self._target, self._failures, self._dry_run = source, target, failures, dry_run
        target.store.require_writable(target.path)
        overlap.refuse_into_itself(source, target, "copied")
        if delete and is_within(source, target):
            raise InvalidArgumentError(
                f"it lies inside {target.url!r}, so it would be deleted itself; leave out delete", source.url
            )
        self._wanted = self._list_source(chosen)
        overlap.refuse_into_itself(source, target, "copied", [*self._wanted.files, *self._wanted.directories])
        self._drop_uncopyable(delete)
        self._needed = add_parents({""}, [*self._wanted.files, *self._wanted.directories]) | {*self._wanted.directories}
        self._present = Side()
        exists = self._target_exists()
        if dry_run and not exists:
            target.store.check_access(target.path)
        if exists and compare:
            enter = (lambda directory: True) if delete else self._needed.__contains__
            self._present = list_side(target, chosen, failures, follow_links=False, enter=enter)
        if target.in_object_store:
            self._make_markers()
        self._add_jobs({} if target.in_object_store else self._make_directories())

    def surplus(self) -> tuple[list[Stat], list[Stat]]:
        """The target's files and directories that the source lacks."""
        present, kept = self._present, self._needed | self._present.with_excluded
        files = [stat for name, stat in present.files.items() if name not in self._wanted.files]
        if not self._target.store.remote:
            files = [stat for stat in files if stat.is_link or self._is_as_listed(stat)]
        return files, [stat for name, stat in present.directories.items() if name not in kept]

    def _is_as_listed(self, stat: Stat) -> bool:
        """On a disk that ignores case, a copy may have just replaced this file under another spelling."""
        now = self._target.store.find(stat.path)
        return now is not None and now.version == stat.version

    def _list_source(self, chosen: Filter) -> Side:
        try:
            return list_side(self._source, chosen, self._failures, follow_links=True)
        except NotDirectoryError:
            raise NotDirectoryError(
                "it is not a directory, and this call copies one; copy a single file with copy or `tffs cp`",
                self._source.url,
            ) from None

    def _drop_uncopyable(self, delete: bool) -> None:
        """Take out of the source's listing what must not or cannot be copied."""
        source, target, wanted = self._source, self._target, self._wanted
        for name in [name for name in wanted.files if name.rpartition("/")[2].startswith(_LEFTOVER)]:
            del wanted.files[name]
        for link in wanted.links:
            try:
                if source.store.find(link.path) is None:
                    raise FailedPreconditionError("it is a symbolic link that leads nowhere; remove or exclude it")
                if delete and is_within(source.to(link.path), target):
                    raise FailedPreconditionError("it is a symbolic link into the destination; remove or exclude it")
            except OpError as error:
                self._fail(link.path[len(source.prefix) :], error)
                wanted.files.pop(link.path[len(source.prefix) :], None)
        for entries in wanted.files, wanted.directories:
            for name, stat in list(entries.items()):
                try:
                    inside(target, name)
                    if entries is wanted.directories and stat.size:
                        raise InvalidArgumentError(
                            "it is named like a directory but holds data; give that a file's name"
                        )
                except OpError as error:
                    self._fail(name, error)
                    del entries[name]

    def _target_exists(self) -> bool:
        """A missing bucket raises here, once, and not for every file."""
        target = self._target
        if target.store.is_object_store:
            with suppress(PermissionDeniedError):  # an account that may not list can still copy
                if directories.has_directory(target):
                    return True
                if isinstance(directories.missing_directory(target), NotFoundError):
                    return False
                raise _file_in_the_way(target)
            return True
        found = target.store.find(target.path)
        if found is not None and not found.is_dir:
            raise _file_in_the_way(target)
        return found is not None

    def _make_markers(self) -> None:
        """A bucket gets the source's own markers, and one for each real directory that no file would imply."""
        wanted = self._wanted
        implied = add_parents(set(), [*wanted.files, *wanted.directories])
        names = wanted.directories.keys() if self._source.store.is_object_store else wanted.directories.keys() - implied
        missing = [] if self._dry_run else sorted(names - self._present.directories.keys())
        list(self._target.map(self._make_marker, self._failures.until_fatal(missing), _MARKERS_AHEAD))

    def _make_marker(self, name: str) -> None:
        try:
            make_directory(inside(self._target, name))
        except OpError as error:
            self._fail(name, error)

    def _make_directories(self) -> dict[str, OpError]:
        """Parents first, so that a link is found before anything is made through it. Return the errors by name."""
        blocked: dict[str, OpError] = {}
        if not self._dry_run:
            make_directory(self._target)
        for name in sorted(self._needed - self._present.directories.keys() - {""}):
            at = inside(self._target, name[:-1])
            try:
                if parent(name) in blocked:
                    raise blocked[parent(name)].with_traceback(None)
                found = existing_target(at)
                if found is not None and not found.is_dir:
                    raise NotDirectoryError(f"the file {at.url!r} is where its directory would go; remove that first")
                if found is None and self._dry_run:
                    at.store.check_access(at.path)
                elif found is None:
                    make_directory(at)
            except OpError as error:
                blocked[name] = error
                if name in self._wanted.directories:
                    self._fail(name, error)
        return blocked

    def _add_jobs(self, blocked: dict[str, OpError]) -> None:
        source, target = self._source, self._target
        for name, stat in self._wanted.files.items():
            job = Job(source.to(stat.path), stat, target.to(target.prefix + name), self._present.files.get(name))
            if parent(name) in blocked:
                self._fail(name, blocked[parent(name)])
            elif not target.store.is_object_store and f"{name}/" in self._needed:
                self._fail(
                    name, IsDirectoryError(f"a directory has its name too, and {target.url!r} can hold only one")
                )
            elif job.existing is not None and comparison.by_listing(stat, job.target, job.existing):
                self.unchanged += 1
            else:
                self.jobs.append(job)

    def _fail(self, name: str, error: OpError) -> None:
        self._failures.add(error, self._source.to(self._source.prefix + name).url)


def _file_in_the_way(target: Location) -> NotDirectoryError:
    return NotDirectoryError("it is a file, and a directory cannot replace it; remove it first", target.url)
