"""Prints results as they come."""

from typing import Any

from benchmarks import results
from benchmarks.content import MIB
from benchmarks.results import Check, Figures
from benchmarks.rows import Row


def print_header() -> None:
    print(f"{'':28}{'seconds':>9}{'CPU':>7}{'RSS MiB':>9}{'requests':>10}{'MiB down':>10}{'MiB up':>8}  runs")


def print_row(row: Row, record: dict[str, Any]) -> None:
    limit = f" (the link allows {record['link_seconds']:.2f} s)" if record["link_seconds"] else ""
    print(f"\n{row.name}: {row.title}{limit}")
    for name, figures in sorted(record["clients"].items(), key=lambda item: item[1].get("seconds", float("inf"))):
        print_figures(name, figures)


def print_figures(name: str, figures: Figures) -> None:
    if "failure" in figures:
        print(f"  {name:26}  {figures['failure']}", flush=True)
        return
    traffic = " " * 28
    if "requests" in figures:
        traffic = (
            f"{figures['requests']:10.0f}{figures['bytes_received'] / MIB:10.1f}{figures['bytes_sent'] / MIB:8.1f}"
        )
    costs = f"{figures['seconds']:9.3f}{figures['cpu']:7.2f}{figures['rss'] / MIB:9.0f}"
    print(f"  {name:26}{costs}{traffic}  {' '.join(f'{time:.2f}' for time in figures['times'])}", flush=True)


def print_verdict(checks: list[Check], remark: str = "") -> None:
    print(f"  {results.verdict(checks).upper()}: {'; '.join(check.text for check in checks)}{remark}", flush=True)
