"""Times tffs beside other GCS clients. docs/performance.md describes the method."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks import console, results
from benchmarks.clients import LIBRARIES
from benchmarks.growth import GROWTHS
from benchmarks.network import processes
from benchmarks.rows import DELAY, ROWS, Row
from benchmarks.runner import Options, Runner
from benchmarks.store import BucketStore, EmulatorStore, Store, SyntheticStore

RESULTS = Path(__file__).with_name("results.json")


def _parse() -> argparse.Namespace:
    epilog = f"Rows: {', '.join(ROWS)}. Growth rows: {', '.join(GROWTHS)}. Clients: {', '.join(LIBRARIES)}."
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=epilog)
    add = parser.add_argument
    add(
        "command",
        nargs="?",
        default="compare",
        choices=("compare", "growth", "report"),
        help="tffs beside its peers (the default); tffs at two sizes; or rewrite the docs from the results file",
    )
    add("--only", metavar="ROW,ROW", type=_names, help="run only these rows")
    add("--clients", metavar="NAME,NAME", type=_names, help="run only these clients, and show their error output")
    add("--runs", metavar="N", type=int, help="runs for each median (default: 3, and 1 for growth)")
    add("--thorough", action="store_true", help="repeat every peer, and give each five times the time limit")
    add("--wrap", metavar="COMMAND", type=shlex.split, default=[], help="run the worker of tffs under this command")
    add("--bucket", metavar="gs://BUCKET[/PREFIX]", help="use this bucket instead of the emulator and the link")
    add("--save", action="store_true", help="store the rows of a partial run; a full run is always stored")
    add("--results", metavar="FILE", type=Path, default=RESULTS, help="default: benchmarks/results.json")
    arguments = parser.parse_args()

    def refuse_unknown(what: str, names: list[str] | None, known: Iterable[str]) -> None:
        if unknown := [name for name in names or () if name not in known]:
            parser.error(f"no {what} is called {unknown[0]!r}: choose from {', '.join(known)}")

    refuse_unknown("row", arguments.only, GROWTHS if arguments.command == "growth" else ROWS)
    refuse_unknown("client", arguments.clients, LIBRARIES)
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if arguments.save and (arguments.clients or arguments.wrap):
        parser.error("--save stores whole rows, measured plainly: leave out --clients and --wrap")
    if arguments.command == "growth" and (arguments.bucket or arguments.clients):
        parser.error("growth runs tffs alone against its own store: leave out --bucket and --clients")
    if arguments.bucket is not None:
        if not arguments.bucket.startswith("gs://") or not arguments.bucket[5:].partition("/")[0]:
            parser.error("--bucket takes gs://BUCKET or gs://BUCKET/PREFIX")
        if arguments.save and arguments.results == RESULTS:
            parser.error("the default results file is for the simulated link: name another with --results")
    if arguments.command == "report" and not results.load(arguments.results)["rows"]:
        parser.error(f"{arguments.results} has no rows: run the benchmark first")
    arguments.save |= not (arguments.only or arguments.clients or arguments.wrap or arguments.bucket)
    return arguments


def _names(text: str) -> list[str]:
    return text.split(",")


@contextmanager
def _store(bucket: str | None) -> Iterator[Store]:
    if bucket:
        host = os.environ.get("STORAGE_EMULATOR_HOST")
        store = BucketStore((host if "://" in host else f"http://{host}") if host else None, bucket)
        print(f"Working under gs://{store.root}/")
        yield store
    else:
        from tffs._emulator import running

        with running() as emulator:
            print(f"Emulator: {emulator.route}")
            yield EmulatorStore(emulator.endpoint, emulator.create_bucket)


def _chosen_rows(arguments: argparse.Namespace) -> list[Row]:
    names = set(arguments.only or ROWS)
    if set(arguments.clients or LIBRARIES) != {"tffs"}:
        names |= {ROWS[name].peers_from for name in names}
    rows = [row for row in ROWS.values() if row.name in names]
    return [row for row in rows if not arguments.bucket or (row.delay == DELAY and not row.tls)]


def _compare(arguments: argparse.Namespace, options: Options) -> list[str]:
    saved = {} if arguments.bucket else results.load(arguments.results)["rows"]
    records, verdicts = {}, []
    with _store(arguments.bucket) as store, Runner(store, options) as runner:
        console.print_header()
        for row in _chosen_rows(arguments):
            record = records[row.name] = results.record(row, runner.measure(row), simulated=options.link)
            if row.peers_from in records:
                record["clients"] = _peers(records[row.peers_from]) | record["clients"]
            console.print_row(row, record)
            clients, remark = record["clients"], ""
            if not _peers(record) and row.name in saved:
                clients, remark = _peers(saved[row.name]) | clients, " (against the peers in the results file)"
            checks = results.checks(row, clients)
            console.print_verdict(checks, remark)
            verdicts.append(results.verdict(checks))
            if arguments.save:
                results.save(arguments.results, "rows", row.name, record)
    return verdicts


def _peers(record: dict) -> dict[str, results.Figures]:
    return {name: figures for name, figures in record["clients"].items() if name != "tffs"}


def _grow(arguments: argparse.Namespace, options: Options) -> list[str]:
    verdicts = []
    console.print_header()
    for name in arguments.only or GROWTHS:
        print(f"\n{name}")
        sizes = []
        with processes.synthetic_store() as endpoint, Runner(SyntheticStore(endpoint), options) as runner:
            for row in GROWTHS[name].rows():
                sizes.append(results.medians(runner.measure(row)["tffs"]))
                console.print_figures(row.title, sizes[-1])
        checks = results.growth_checks(GROWTHS[name], *sizes)
        console.print_verdict(checks)
        verdicts.append(results.verdict(checks))
        if arguments.save:
            results.save(arguments.results, "growth", name, {"small": sizes[0], "large": sizes[1]})
    return verdicts


def main() -> None:
    arguments = _parse()
    if arguments.command == "report":
        from benchmarks import report

        report.write(results.load(arguments.results), processes.CHECKOUT / "docs")
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Either signal unwinds, and so cleans up.
    options = Options(
        arguments.runs or 3, arguments.clients, arguments.thorough, tuple(arguments.wrap), link=not arguments.bucket
    )
    if arguments.command == "growth":
        verdicts = _grow(arguments, replace(options, runs=arguments.runs or 1, rule_keeping_proxy=False))
    else:
        verdicts = _compare(arguments, options)
    print("\n" + ", ".join(f"{verdicts.count(word)} {word}" for word in sorted(set(verdicts))))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
