"""Rewrites the figures in docs/performance.md and the README, and the chart, from the results file."""

import textwrap
from pathlib import Path
from typing import Any

from benchmarks import chart, results
from benchmarks.clients import LIBRARIES
from benchmarks.content import MIB
from benchmarks.growth import GROWTHS
from benchmarks.results import Figures
from benchmarks.rows import GROUPS, ROWS

Records = dict[str, dict[str, Any]]

_BEGIN, _END = "<!-- results: begin -->", "<!-- results: end -->"
_CHART = "performance.svg"
_HEADLINES = ("stream", "read_beside", "many", "write", "stragglers", "listing")
_TIE = 1.05
_COLUMNS = ("tffs", "best peer", "ratio")


def write(measured: dict[str, Any], checkout: Path) -> None:
    records = {name: measured["rows"][name] for name in ROWS if name in measured["rows"]}
    rows = [(ROWS[name], record["clients"]) for name, record in records.items()]
    chart.draw(rows, measured["machine"], checkout / "docs" / _CHART)
    versions = ", ".join(f"{name} {version}" for name, version in measured["versions"].items())
    _replace(
        checkout / "docs" / "performance.md",
        _workloads(records),
        f"![The time of tffs over that of the best peer, for each workload]({_CHART})",
        *_targets(records),
        *_growth(measured["growth"]),
        _paragraph(f"Machine: {measured['machine']}. Versions: {versions}."),
    )
    headlines = [[ROWS[name].title, *_comparison(records[name])] for name in _HEADLINES if name in records]
    _replace(checkout / "README.md", _table(["workload", *_COLUMNS], "lrlr", headlines), _standing(records))


def _replace(page: Path, *sections: str) -> None:
    before, _, rest = page.read_text().partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise SystemExit(f"{page} lacks the lines {_BEGIN} and {_END}")
    page.write_text("\n\n".join([before + _BEGIN, *sections, _END + after]))


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False)


def _table(header: list[str], alignment: str, lines: list[list[str]]) -> str:
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *lines))


def _seconds(figures: Figures) -> str:
    return f"{figures['seconds']:.2f} s" if "seconds" in figures else "failed"


def _comparison(record: dict[str, Any]) -> list[str]:
    clients = record["clients"]
    peer, ratio = results.fastest_peer(clients), results.share(clients)
    return [
        _seconds(clients["tffs"]),
        f"{_seconds(clients[peer])}, {LIBRARIES[peer].label or peer}" if peer else "none finished",
        "" if ratio is None else f"**{ratio:.2f}**" if round(ratio, 2) < 1 else f"{ratio:.2f}",
    ]


def _workloads(records: Records) -> str:
    lines = []
    for group, rows in GROUPS.items():
        if measured := [row for row in rows if row.name in records]:
            lines.append([f"**{group}**", *[""] * 5])
        for row in measured:
            limit = records[row.name]["link_seconds"]
            title = row.title.replace("*", r"\*")
            lines.append([f"`{row.name}`", title, *_comparison(records[row.name]), f"{limit:.2f} s" if limit else ""])
    return _table(["row", "workload", *_COLUMNS, "link's limit"], "llrlrr", lines)


def _standing(records: Records) -> str:
    ratios = {name: ratio for name, record in records.items() if (ratio := results.share(record["clients"]))}
    faster = sum(ratio < 1 / _TIE for ratio in ratios.values())
    slower = [name for name, ratio in ratios.items() if ratio > _TIE]
    text = (
        f"Against the best peer in each of {len(ratios)} workloads, tffs is faster in {faster}, "
        f"within {_TIE - 1:.0%} in {len(ratios) - faster - len(slower)}, and slower in {len(slower)}"
    )
    return _paragraph(f"{text}: {', '.join(f'`{name}`' for name in slower)}." if slower else f"{text}.")


def _targets(records: Records) -> list[str]:
    misses = []
    for name, record in records.items():
        if unmet := [check.text for check in results.checks(ROWS[name], record["clients"]) if not check.met]:
            misses.append(f"- `{name}`: {'; '.join(unmet)}")
    met = f"tffs meets the targets in `benchmarks/rows.py` in {len(records) - len(misses)} of {len(records)} rows."
    return [f"{met} It misses these:", "\n".join(misses)] if misses else [met]


def _growth(records: dict[str, dict[str, Figures]]) -> list[str]:
    lines = []
    for name, growth in GROWTHS.items():
        if name in records:
            small, large = records[name]["small"], records[name]["large"]
            unmet = [check.text for check in results.growth_checks(growth, small, large) if not check.met]
            lines.append(
                [
                    f"{growth.counts[0]:,} to {growth.counts[1]:,} {growth.unit}",
                    f"{_seconds(small)} to {_seconds(large)}",
                    f"{large['rss'] / MIB:.0f} MiB" if "rss" in large else "",
                    f"no: {'; '.join(unmet)}" if unmet else "yes",
                ]
            )
    return [_table(["growth of tffs", "time", "peak RSS", "linear and bounded"], "lrrl", lines)] if lines else []
