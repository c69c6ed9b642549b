"""Old versions and attributes in the command: what `ls --versions` lists, restore, and update."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

from typer import BadParameter, Option

from tffs._cli import flags, output
from tffs._cli.operands import Errors, locate, split_version
from tffs._files import update as updating
from tffs._files import versions
from tffs._mounts import Location
from tffs._trees import braces, globbing, walking
from tffs._trees import restore as restoring
from tffs.errors import IsDirectoryError, NotFoundError, OpError
from tffs.plugin import Stat

_FILES_AHEAD = 32
_NO_MATCH = "no version has this name or matches it as a pattern"


def located(paths: Iterable[str], errors: Errors) -> Iterator[Location]:
    """Each path, or those of the names in its braces that have a version. `operands.expand` sees only live files."""
    for path in paths:
        with errors.reported():
            at = locate(path)
            names = braces.expand(at.path)
            if names == [at.path] or ("/" in at.path.partition("{")[0] and _has_versions(at)):
                yield at
                continue
            candidates = [at.to(name) for name in names if name]
            if not (found := list(filter(None, at.map(_if_any_version, candidates, _FILES_AHEAD)))):
                raise NotFoundError(_NO_MATCH, path)
            yield from found


def listed(at: Location, *, recursive: bool, soft_deleted: bool) -> Iterator[Stat]:
    """Without `recursive`, what lies deeper in a directory is shown as its subdirectories."""
    top, matches = _selection(at)
    is_file, found = versions.listed(top, soft_deleted=soft_deleted)
    chosen = (each for each in found if each.soft_deleted == soft_deleted and (matches is None or matches(each.path)))
    if matches is not None:
        if (first := next(chosen, None)) is None:
            raise NotFoundError(_NO_MATCH, at.url)
        yield from chain([first], chosen)
        return
    last = None
    for stat in chosen:
        end = -1 if is_file or recursive else stat.path.find("/", len(at.prefix))
        if end < 0 and stat.path != at.prefix:
            yield stat
        elif end >= 0 and last != stat.path[:end]:
            yield Stat(path=(last := stat.path[:end]), is_dir=True)


@flags.with_keys
def restore(
    paths: flags.Paths,
    dry_run: Annotated[bool, Option("-n", "--dry-run", help="Change nothing, and list what would be done.")] = False,
    overwrite: Annotated[bool, Option("--allow-overwrite", help="Replace live files too.")] = False,
    deleted_after: Annotated[
        str | None,
        Option("--deleted-after-time", metavar="TIME", help="Only what was replaced or deleted after this time."),
    ] = None,
) -> None:
    """Bring back deleted or overwritten files; PATH#VERSION names a version."""
    with Errors() as errors:
        for at in located(paths, errors):
            with errors.reported():
                version = None
                if (named := split_version(at)) is not None and not _has_versions(at):
                    at, version = named
                top, matches = (at, None) if version is not None else _selection(at)
                done = restoring.restore(
                    top,
                    version=version,
                    deleted_after=deleted_after,
                    overwrite=overwrite,
                    dry_run=dry_run,
                    matches=matches,
                )
                for stat in done:
                    output.line(f"{'would restore' if dry_run else 'restored'} {at.to(stat.path).url}#{stat.version}")


@flags.with_attributes
def update(
    paths: flags.Paths,
    recursive: Annotated[bool, Option("-r", "-R", "--recursive", help="Change all files in directories too.")] = False,
    removed: Annotated[
        str | None, Option("--remove-custom-metadata", metavar="KEY,...", help="Remove these keys.")
    ] = None,
    *,
    given: Mapping[str, Any],
) -> None:
    """Change the attributes of files in place; an empty value removes one."""
    changes = {name: None if value == "" else value for name, value in given.items()}
    if removed is not None:
        changes["metadata"] = dict.fromkeys(removed.split(",")) | given.get("metadata", {})
    if not changes:
        raise BadParameter("nothing to change; give a flag such as --cache-control")

    def change(at: Location) -> OpError | None:
        try:
            updating.set_attributes(at, changes, None, None)
        except OpError as error:
            return error
        return None

    with Errors() as errors:
        for at, stat, *_ in errors.expand(paths):
            with errors.reported():
                if stat.is_dir and not recursive:
                    raise IsDirectoryError("it is a directory; add -r to change all its files", at.url)
                files = (at.to(each.path) for each in walking.files(at, stat, follow_links=False, onerror=errors.add))
                for error in filter(None, at.map(change, files, _FILES_AHEAD)):
                    errors.add(error)


def _if_any_version(at: Location) -> Location | None:
    with suppress(NotFoundError):
        top, matches = _selection(at)
        _, found = versions.listed(top, soft_deleted=True)
        if matches is None or any(matches(each.path) for each in found):
            return at
    return None


def _has_versions(at: Location) -> bool:
    try:
        versions.listed(at, soft_deleted=True)
    except NotFoundError:
        return False
    return True


def _selection(at: Location) -> tuple[Location, Callable[[str], bool] | None]:
    """What to list, and for a pattern which paths it wants. An ordinary glob would see only the live files."""
    if (magic := globbing.MAGIC.search(at.path)) is None or ("/" in at.path[: magic.start()] and _has_versions(at)):
        return at, None
    return at.to(at.path[: at.path.rfind("/", 0, magic.start()) + 1]), globbing.Pattern(at.path).matches_path
