"""`get`, `put`, `copy` and `mv`: fsspec's rules for where each file goes, as jobs for the core."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import other_paths

from tffs._files import attributes, copy, directories
from tffs._files.paths import make_parent, make_real_directory, strictly_inside
from tffs._mounts import Location
from tffs._trees import moving, overlap, scheduler
from tffs._trees.job import Job
from tffs.errors import InvalidArgumentError, IsDirectoryError, NotEmptyError
from tffs.fsspec import _options, _versions
from tffs.fsspec._arguments import Paths, as_list, is_single
from tffs.fsspec._info import is_directory
from tffs.fsspec._listing import Links, expand, is_pattern
from tffs.plugin import CreateOptions, Stat


@dataclass(frozen=True, slots=True)
class Plan:
    """`unlisted` are those of `files` that were named and not listed, and so may be missing, or directories."""

    files: list[Job]
    folders: list[Job]
    unlisted: set[Job]


def plan(
    fs: AbstractFileSystem,
    source: Paths,
    other: AbstractFileSystem,
    target: Paths,
    recursive: bool,
    maxdepth: int | None,
    links: Links = "all",
) -> Plan:
    """What goes where. Whatever is wrong with that is raised here, before anything is written."""
    single = is_single(source)
    sources, targets = [fs._spelled(path) for path in as_list(source)], list(map(other._spelled, as_list(target)))
    if single or is_single(target):
        found = expand(fs, sources, recursive, maxdepth, links)
        if single and (not recursive or maxdepth is not None):
            found = {name: info for name in found if not is_directory(info := found[name] or fs.info(name))}
        listed = sorted(found.items())
    else:
        listed = [(name, None) for name in sources]
    if listed and is_single(target):
        root = targets[0]
        if not single or (is_pattern(fs._at(sources[0])) and not _versions.has_generation(fs, sources[0])):
            into = len(listed) == 1
        else:
            into = not sources[0].endswith("/") and (root.endswith("/") or other.isdir(root))
        # With a slash before each name, one at the top of a store has a parent like any other.
        targets = other_paths([f"/{name.rstrip('/')}" for name, _ in listed], root, into, flatten=not single)
        for (name, _), path in zip(listed, targets, strict=True):
            _require_inside(other._at(root), path[len(root.rstrip("/")) + 1 :], fs._url(name))
    elif listed and len(listed) != len(targets):
        raise InvalidArgumentError(f"there are {len(listed)} sources and {len(targets)} targets; give one for each")
    result = Plan([], [], set())
    for (name, info), path in zip(listed, targets, strict=False):
        stat = Stat(path=name, size=(info or {}).get("stored_size", 0), is_dir=is_directory(info))
        job = Job(fs._at(name), stat, other._at(path))
        (result.folders if stat.is_dir else result.files).append(job)
        if info is None:
            result.unlisted.add(job)
    overlap.refuse_clashes(result.files)
    return result


def with_sizes(planned: Plan) -> Plan:
    """Stat the unlisted sources, since the memory that an upload needs depends on its size."""
    files = [
        replace(job, stat=directories.stat(job.source)) if job in planned.unlisted else job for job in planned.files
    ]
    return Plan(files, planned.folders, set())


def run(planned: Plan, call: Callable[..., None], callback: Any, options: Mapping[str, Any]) -> None:
    """Make the directories, and `call` for each file. `callback` counts the files, and its branches their bytes."""

    def work(job: Job, advance: copy.Advance) -> None:
        with callback.branched(job.source.path, job.target.path) as branch:
            call(job.source.path, job.target.path, callback=branch, **options)

    _make_folders(planned)
    files = planned.files
    callback.set_size(len(files))
    if files:
        scheduler.run_named(files, work, "copied", _first_url(planned), on_success=lambda: callback.relative_update(1))


def mv(fs: AbstractFileSystem, path1: Paths, path2: Paths, recursive: bool, maxdepth: int | None) -> None:
    if fs.version_aware:
        path1 = path1 if is_single(path1) else as_list(path1)
        for path in as_list(path1):
            _options.check("move", _versions.split(fs, path, {})[1], fs._url(path))
    if is_single(path1) and is_single(path2):
        source, target = (fs._spelled(as_list(path)[0]) for path in (path1, path2))
        if source.rstrip("/") == target.rstrip("/") and fs.exists(source):
            return
        if not recursive and not is_pattern(fs._at(source)) and is_directory(fs.info(source)):
            raise IsDirectoryError("it is a directory; pass recursive=True to move it", fs._url(source))
    planned = plan(fs, path1, fs, path2, recursive, maxdepth, links="none")
    files, folders = planned.files, planned.folders
    if is_single(path1) and folders and folders[0].source.path == fs._strip_protocol(path1):
        fs.mv_file(folders[0].source.prefix, folders[0].target.path)  # the whole tree, markers too
    elif files or folders:
        overlap.refuse_nesting([*folders, *files], [job for job in files if job in planned.unlisted])
        _make_folders(planned)
        for job in files:
            make_parent(job.target)
        moving.move_many(files, _first_url(planned))
        for job in reversed(folders):
            with suppress(NotEmptyError):
                fs.rmdir(job.source.path)


def get_file(at: Location, open_source: Callable[[], Any], target: Location | IO[bytes], callback: Any) -> None:
    try:
        source = open_source()
    except IsDirectoryError:
        if not isinstance(target, Location):
            raise
        make_real_directory(target)
        return
    with source:
        advance = advancing(callback, lambda: getattr(source, "size", None))
        if isinstance(target, Location):
            make_parent(target)
            copy.to_file(copy.pieces_of(at, source, target), target, CreateOptions(durable=False), advance)
        else:
            copy.to_stream(copy.pieces_of(at, source, None), target, advance)


def put_file(source: Location, target: Location, open_target: Callable[[], Any], callback: Any) -> None:
    if directories.isdir(source):
        make_real_directory(target)
        return
    with copy.open_source(source, target) as content:
        make_parent(target)
        with open_target() as file:
            copy.to_stream(content, file, advancing(callback, lambda: directories.stat(source).size))


def cp_file(source: Location, target: Location, options: Mapping[str, Any]) -> None:
    version = _options.version("copy", options, source.url)
    wanted = attributes.new_file(target, _options.attributes(options, target.url))
    make_parent(target)
    try:
        copy.copy(source, target, overwrite=True, options=wanted, version=version)
    except IsDirectoryError:
        if directories.isfile(source):
            raise
        make_real_directory(target)


def mv_file(source: Location, target: Location) -> None:
    make_parent(target)
    moving.rename(source, target, overwrite=True)


def advancing(callback: Any, size: Callable[[], int | None]) -> copy.Advance:
    """Pass a copy's progress on to one of fsspec's callbacks."""
    if callback is not DEFAULT_CALLBACK:  # for a gzip-encoded object, the size costs a pass over it
        callback.set_size(size())
    reported = 0

    def advance(position: int) -> None:
        nonlocal reported
        callback.relative_update(position - reported)
        reported = position

    return advance


def _make_folders(planned: Plan) -> None:
    for job in planned.folders:
        make_real_directory(job.target)


def _first_url(planned: Plan) -> str:
    """What an error for the whole call is about."""
    return (planned.folders or planned.files)[0].source.url


def _require_inside(root: Location, relative: str, source_url: str) -> None:
    try:
        strictly_inside(root, relative)
    except InvalidArgumentError as error:
        error.filename = source_url
        raise
