"""The whole examination, and the advice that follows from it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing

from tffs import _api, _mounts
from tffs._base import process
from tffs._base.settings import MIB
from tffs._doctor import checks, findings
from tffs._doctor.findings import Finding
from tffs.errors import OpError

_FAR_MS = 60  # this and the next are rules of thumb, not measurements of GCS
_SLOW_MIB = 20
_SMALL_CACHE = 64 * MIB


def examine(url: str | None, *, write: bool) -> Generator[Finding, None, None]:
    """Yield each finding as it is made. Without a URL, only the setup for gs:// is shown, and no request is made."""
    found: list[Finding] = []
    retries = _api.stats()["retries"]
    with closing(_findings(url, write)) as made:  # so that test files are deleted even if the caller stops
        for finding in made:
            found.append(finding)
            yield finding
    for name, text in _advice(found, url, write, int(_api.stats()["retries"] - retries)):
        yield Finding("advice", name, text)


def _findings(url: str | None, write: bool) -> Generator[Finding, None, None]:
    yield findings.program()
    try:
        mount = _mounts.default("gs") if url is None else _api.default._locate(url).mount
        yield from findings.setup(mount)
    except OpError as error:
        yield Finding("failed", "setup", error.message)
        return
    if url is None:
        return
    files = _api.filesystem(mount.scheme, **checks.SETTINGS)
    at = files._locate(url)
    expected, trial = at.mount.describe().get("login"), checks.Checks(files, at)
    yield from trial.reads()
    if (login := at.mount.describe().get("login")) is not None and login != expected:
        yield Finding("setup", "login used", login)
    if write:
        yield from trial.writes()


def _advice(found: list[Finding], url: str | None, write: bool, retries: int) -> Iterator[tuple[str, str]]:
    """A check that failed has its own remedy, in the words of its error."""
    texts = {each.name: each.text for each in found}
    values = {each.name: each.value for each in found if each.value is not None}
    failed = {each.name for each in found if each.kind == "failed"}
    if "libcurl cannot be used" in texts.get("transport", ""):
        yield "transport", "http.client is slower over TLS. On 64-bit Linux, `pip install pycurl` brings libcurl"
    if "block cache" in texts and process.current().settings.cache_size < _SMALL_CACHE:
        yield "block cache", "it is too small for full read-ahead; raise or unset GCS_READ_CACHE_MAX_SIZE_MB"
    if "setup" in failed:
        return
    if url is None:
        yield "url", "name a place, as in `tffs doctor gs://bucket/dir`, to try the login, permissions and speed"
        return
    if failed and texts.get("login used", texts.get("login", "")).startswith("anonymous"):
        yield "login", "no login was used; run `gcloud auth application-default login`, or check the endpoint"
    if retries:
        yield "retries", f"{retries} requests had to be sent again; `tffs -v doctor` shows why"
    if values.get("delay", 0) > _FAR_MS:
        yield "delay", "the store is far away: run in the bucket's region, or read files together with read_many"
    speed = values.get("download", values.get("read"))
    if speed is not None and speed < _SLOW_MIB:
        cause = next((name for name in ("bandwidth limit", "proxy") if texts.get(name, "none") != "none"), "link")
        again = ". For data that is read again, set TFFS_DISK_CACHE" if texts.get("disk cache") == "off" else ""
        yield "throughput", f"reads are slow; look at the {cause}{again}"
    if "list buckets" in texts:
        yield "url", "name a bucket, as in `tffs doctor gs://bucket/dir`, to try its permissions and speed"
    elif speed is None and not failed and not write:
        yield "throughput", f"name a file of {checks.TIMED_FROM // MIB} MiB or more to measure it, or add --write"
    elif not write and not failed:
        yield "write", "add --write to try writing too, under a directory that is then deleted"
