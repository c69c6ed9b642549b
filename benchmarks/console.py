"""Prints results as they come."""

from typing import Any

from benchmarks import results
from benchmarks.content import MIB
from benchmarks.results import Check, Figures
from benchmarks.rows import Row


def print_header() -> None:
    traffic = f"{'requests':>10}{'MiB down':>10}{'MiB up':>8}{'refused':>9}"
    print(f"{'':28}{'seconds':>9}{'CPU':>7}{'RSS MiB':>9}{traffic}  runs")


def print_row(row: Row, record: dict[str, Any]) -> None:
    limit = f" (the link allows {record['link_seconds']:.2f} s)" if record["link_seconds"] else ""
    print(f"\n{row.name}: {row.title}{limit}")
    for name, figures in sorted(record["clients"].items(), key=lambda item: item[1].get("seconds", float("inf"))):
        print_figures(name, figures)


def print_figures(name: str, figures: Figures) -> None:
    if "failure" in figures:
        print(f"  {name:26}  {figures['failure']}", flush=True)
        return
    traffic = " " * 37
    if "requests" in figures:
        traffic = (
            f"{figures['requests']:10.0f}{figures['bytes_received'] / MIB:10.1f}{figures['bytes_sent'] / MIB:8.1f}"
            f"{figures['refused']:9.0f}"
        )
    costs = f"{figures['seconds']:9.3f}{figures['cpu']:7.2f}{figures['rss'] / MIB:9.0f}"
    print(f"  {name:26}{costs}{traffic}  {' '.join(f'{time:.2f}' for time in figures['times'])}", flush=True)


def print_verdict(checks: list[Check], remark: str = "") -> None:
    print(f"  {results.verdict(checks).upper()}: {'; '.join(check.text for check in checks)}{remark}", flush=True)


def best_peer(row: Row, clients: dict[str, Figures]) -> str:
    """The ratio to the fastest peer, if the row's target does not show it."""
    peer, ratio = results.fastest_peer(clients), results.share(clients)
    return f"; {ratio:.2f} of {peer}, the best peer" if ratio and row.ratio_to not in (None, peer) else ""


def print_baseline(records: dict[str, dict[str, Any]]) -> None:
    ratios = {
        name: ratio for name, record in records.items() if (ratio := results.share(record["clients"], "baseline"))
    }
    worst_first = sorted(ratios, key=ratios.__getitem__, reverse=True)
    print("\ntffs ÷ baseline: " + ", ".join(f"{name} {ratios[name]:.2f}" for name in worst_first))


def print_summary(verdicts: dict[str, str]) -> None:
    print()
    for word in sorted(set(verdicts.values())):
        names = [name for name in verdicts if verdicts[name] == word]
        print(f"{len(names)} {word}: {', '.join(names)}")
