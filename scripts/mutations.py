"""Break a copy of the source on purpose, one way at a time, and check that the tests notice.

    scripts/offline .venv/bin/python scripts/mutations.py [WORD ...]

With words, only the mutations whose names hold one of them are run. The checkout itself is never changed.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PASSED, FAILED = 0, 1  # pytest's exit codes; any other means that the tests did not run


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Mutation(NamedTuple):
    name: str
    edits: list[Edit]
    tests: list[str]


MUTATIONS = [
    Mutation(
        "no generation pin in the request",
        [Edit("plugins/tffs_gcs/_reads.py", '{"alt": "media", **pin}', '{"alt": "media"}')],
        ["tests/faults/test_retries.py::test_a_cut_body_resumes_at_its_offset_on_the_same_version"],
    ),
    Mutation(
        "no generation pin, and no check of the reply's",
        [
            Edit("plugins/tffs_gcs/_reads.py", '{"alt": "media", **pin}', '{"alt": "media"}'),
            Edit(
                "tffs/_store/download.py",
                "(download.stat.version, download.stat.size) == (stat.version, stat.size)",
                "True",
            ),
        ],
        ["tests/faults/test_retries.py::test_an_overwrite_before_the_retry_stops_a_stream_that_has_begun"],
    ),
    Mutation(
        "no checksum check on reads",
        [Edit("tffs/_files/reader.py", "self._verify(crc)", "pass")],
        ["tests/faults/test_checksums.py::test_a_damaged_stream_never_gives_its_last_byte"],
    ),
    Mutation(
        "no upload hash in one request",
        [Edit("plugins/tffs_gcs/_upload.py", '"crc32c": _objects', '"unused": _objects')],
        ["tests/faults/test_checksums.py::test_a_damaged_upload_is_refused_before_the_commit"],
    ),
    Mutation(
        "no upload hash on the last chunk",
        [Edit("plugins/tffs_gcs/_upload.py", '"X-Goog-Hash"', '"X-Unused"')],
        ["tests/faults/test_checksums.py::test_a_damaged_upload_is_refused_before_the_commit"],
    ),
    Mutation(
        "no fork hook",
        [Edit("tffs/_base/process.py", "os.register_at_fork(after_in_child=_after_fork_in_child)", "pass")],
        ["tests/processes/test_fork.py::test_child_keeps_the_settings_and_counts_for_itself"],
    ),
    Mutation(
        "no invalidation after a change that failed, a delete or a rename",
        [Edit("tffs/_cache/store.py", "self._log.record(self.scheme, path)", "pass")],
        ["tests/core/test_stat_cache.py::test_own_changes_show_at_once_through_any_filesystem"],
    ),
    Mutation(
        "no invalidation after a commit",
        [Edit("tffs/_cache/store.py", "self._log.record_commit(self.scheme, path, sent)", "None")],
        ["tests/faults/test_races.py::test_a_read_during_a_commit_does_not_outlive_it_in_the_cache"],
    ),
    Mutation(
        "no precondition on writes",
        [Edit("plugins/tffs_gcs/_objects.py", '{"ifGenerationMatch": generation_of(version)}', "{}")],
        ["tests/faults/test_races.py::test_one_of_many_creators_wins"],
    ),
    Mutation(
        "no write token",
        [Edit("tffs/_store/store.py", "return commit.with_token(options)", "return options")],
        ["tests/faults/test_matrix.py::test_one_transient_fault_ends_in_success[curl-append]"],
    ),
    Mutation(
        "no abort on an exception",
        [Edit("tffs/_files/streams/writing.py", "if kind is None:", "if True:")],
        ["tests/faults/test_uploads.py::test_an_exception_commits_nothing_then_or_later"],
    ),
    Mutation(
        "one position for all threads",
        [Edit("tffs/_files/streams/sharing.py", "_pairs = True", "_pairs = False")],
        ["tests/promises/test_open_files.py::test_a_threads_seek_and_read_stay_a_pair"],
    ),
    Mutation(
        "no second reading of a local source",
        [Edit("tffs/_files/copy.py", "if first != second:", "if False:")],
        ["tests/promises/test_copies.py::test_nor_is_it_by_a_call_on_its_directory"],
    ),
    Mutation(
        "no check of a chunk on disk",
        [Edit("tffs/_cache/disk/layout.py", " or extend(sums[first], data) != sums[last]", "")],
        ["tests/disk/test_reads.py::test_damage_to_every_file_is_mended_for_a_partial_read_too"],
    ),
    Mutation(
        "a damaged download stays on disk",
        [Edit("tffs/_cache/disk/source.py", "self._files.invalidate(self.stat.path, self.stat.size)", "pass")],
        ["tests/disk/test_reads.py::test_bytes_that_the_network_damaged_do_not_outlive_a_whole_read"],
    ),
]


def run_tests(copy: Path, tests: list[str]) -> subprocess.CompletedProcess[str]:
    # Ahead of the installed package, in the tests' child processes too. Bytecode could outlive an edit.
    search_path = os.pathsep.join([str(copy), str(copy / "plugins")])
    environment = {**os.environ, "PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", *tests]
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)


def verdict(copy: Path, mutation: Mutation) -> str:
    originals = {edit.path: (copy / edit.path).read_text() for edit in mutation.edits}
    try:
        for path, old, new in mutation.edits:
            text = (copy / path).read_text()
            if text.count(old) != 1:
                return f"OUT OF DATE: {path} has {old!r} {text.count(old)} times"
            (copy / path).write_text(text.replace(old, new))
        code = run_tests(copy, mutation.tests).returncode
    finally:
        for path, text in originals.items():
            (copy / path).write_text(text)
    return {PASSED: "MISSED", FAILED: "caught"}.get(code, f"NOT RUN: pytest ended with {code}")


def main(words: list[str]) -> int:
    chosen = [each for each in MUTATIONS if not words or any(word in each.name for word in words)]
    if not chosen:
        sys.exit("no mutation has such a name; there are:\n" + "\n".join(each.name for each in MUTATIONS))
    with tempfile.TemporaryDirectory(prefix="tffs-mutations-") as folder:
        copy = Path(folder)
        for name in ("tffs", "plugins", "tests"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "docker-compose.yml"):
            shutil.copy(ROOT / name, copy)
        unbroken = run_tests(copy, sorted({test for each in chosen for test in each.tests}))
        if unbroken.returncode != PASSED:
            sys.exit(f"the tests fail before anything is broken:\n{unbroken.stdout}{unbroken.stderr}")
        caught = 0
        for mutation in chosen:
            outcome = verdict(copy, mutation)
            caught += outcome == "caught"
            print(f"{mutation.name}: {outcome}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
