"""Rewrites the figures in docs/performance.md, and its chart, from the results file."""

from pathlib import Path
from typing import Any

from benchmarks import chart, results
from benchmarks.clients import LIBRARIES
from benchmarks.content import MIB
from benchmarks.growth import GROWTHS
from benchmarks.results import Figures
from benchmarks.rows import ROWS, Row

_BEGIN, _END = "<!-- results: begin -->", "<!-- results: end -->"
_CHART = "performance.svg"
_PEERS = [name for name, library in LIBRARIES.items() if name != "tffs" and library.distribution]


def write(measured: dict[str, Any], docs: Path) -> None:
    rows = [(row, measured["rows"][name]) for name, row in ROWS.items() if name in measured["rows"]]
    chart.draw([(row, record["clients"]) for row, record in rows], measured["machine"], docs / _CHART)
    versions = ", ".join(f"{name} {version}" for name, version in measured["versions"].items())
    sections = [
        f"![The time of tffs as a share of the fastest peer's, for each workload]({_CHART})",
        _summary(rows),
        *_table(rows),
        *_growth(measured["growth"]),
        f"Machine: {measured['machine']}. Versions: {versions}.",
    ]
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if not end:
        raise SystemExit(f"{page} lacks the lines {_BEGIN} and {_END}")
    page.write_text("\n\n".join([before + _BEGIN, *sections, _END + after]))


def _summary(rows: list[tuple[Row, dict[str, Any]]]) -> str:
    met = sum(results.verdict(results.checks(row, record["clients"])) == "met" for row, record in rows)
    lost = [f"`{row.name}`" for row, record in rows if (results.share(record["clients"]) or 0) > 1]
    slower = f"It is slower than the fastest peer in {', '.join(lost)}." if lost else ""
    return f"tffs meets its targets in {met} of {len(rows)} rows. {slower}".strip()


def _table(rows: list[tuple[Row, dict[str, Any]]]) -> list[str]:
    """The table, its legend, and the notes to which its cells refer."""
    notes: list[str] = []

    def cell(name: str, clients: dict[str, Figures]) -> str:
        figures = clients.get(name)
        if figures is None:
            return ""
        if "stopped_after" in figures:
            return f"> {figures['stopped_after']:g}"
        if "failure" in figures:
            note = f"{name}: {figures['failure']}"
            if note not in notes:
                notes.append(note)
            return f"no ({notes.index(note) + 1})"
        text = f"{figures['seconds']:.2f}" + ("†" if len(figures["times"]) == 1 else "")
        fastest = min(other["seconds"] for other in clients.values() if "seconds" in other)
        return f"**{text}**" if figures["seconds"] == fastest else text

    header = ["row", "workload", "link", "tffs", *_PEERS, "cost to tffs", "targets"]
    lines = [header, ["---"] * 2 + ["--:"] * (2 + len(_PEERS)) + ["---"] * 2]
    for row, record in rows:
        clients = record["clients"]
        others = "".join(f" ({name}: {cell(name, clients)})" for name in clients if name not in header)
        checks = results.checks(row, clients)
        verdict = results.verdict(checks)
        lines.append(
            [
                f"`{row.name}`",
                row.title.replace("*", r"\*") + others,
                f"{record['link_seconds']:.2f}" if record["link_seconds"] else "",
                *(cell(name, clients) for name in ("tffs", *_PEERS)),
                _cost(clients.get("tffs", {})),
                f"{verdict if verdict == 'met' else f'**{verdict}**'}: {'; '.join(check.text for check in checks)}",
            ]
        )
    legend = (
        "Times are in seconds, and the fastest is bold. `link` is the least time that the link allows. "
        "† marks a single run, `>` a run that was stopped, and `no` a client that could not run the workload. "
        "An empty cell was not measured. `benchmarks/results.json` has every client's CPU time, memory and traffic."
    )
    sections = ["\n".join(f"| {' | '.join(line)} |" for line in lines), legend]
    return sections + (["\n".join(f"{number}. {note}" for number, note in enumerate(notes, 1))] if notes else [])


def _cost(figures: Figures) -> str:
    if "seconds" not in figures:
        return ""
    requests = f", requests {figures['requests']:,.0f}" if "requests" in figures else ""
    return f"CPU {figures['cpu']:.2f} s, RSS {figures['rss'] / MIB:.0f} MiB{requests}"


def _growth(records: dict[str, dict[str, Figures]]) -> list[str]:
    lines = []
    for name, growth in GROWTHS.items():
        if name in records:
            sizes = records[name]["small"], records[name]["large"]
            checks = results.growth_checks(growth, *sizes)
            times = " to ".join(f"{size['seconds']:.2f} s" if "seconds" in size else "a failure" for size in sizes)
            lines.append(
                f"- From {growth.counts[0]:,} to {growth.counts[1]:,} {growth.unit}: {times}. "
                f"{results.verdict(checks).capitalize()}: {'; '.join(check.text for check in checks)}."
            )
    return ["Growth of tffs with the size of the work:", "\n".join(lines)] if lines else []
