"""The results file, and what follows from the runs in it: medians, ratios, and targets met or missed."""

import json
import os
import platform
import statistics
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.clients import LIBRARIES, OURS
from benchmarks.content import MIB
from benchmarks.growth import TOLERANCE, Growth
from benchmarks.rows import LINK, Row

Figures = dict[str, Any]

_NOISE = 1.1


@dataclass(frozen=True)
class Check:
    """A figure beside its target. `met` is None if a figure that it needs was not measured."""

    text: str
    met: bool | None


def load(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {"rows": {}, "growth": {}}


def save(path: Path, section: str, name: str, record: dict[str, Any]) -> None:
    """Replace one row of the file, and the description of the machine."""
    results = load(path)
    results[section][name] = record
    path.write_text(json.dumps(results | {"machine": _machine(), "versions": _versions()}, indent=1) + "\n")


def record(row: Row, runs: dict[str, list[Figures]], *, simulated: bool) -> dict[str, Any]:
    """What the results file keeps of a row."""
    link_seconds = row.link_seconds if simulated else 0
    return {"link_seconds": round(link_seconds, 4) or None, "clients": {name: medians(runs[name]) for name in runs}}


def medians(runs: list[Figures]) -> Figures:
    if "failure" in runs[-1]:
        return runs[-1]
    figures = {name: round(statistics.median(run[name] for run in runs), 4) for name in runs[0]}
    return figures | {"times": [round(run["seconds"], 4) for run in runs]}


def peers(clients: dict[str, Figures]) -> dict[str, Figures]:
    return {name: figures for name, figures in clients.items() if name not in OURS}


def fastest_peer(clients: dict[str, Figures]) -> str | None:
    times = {name: figures["seconds"] for name, figures in peers(clients).items() if "seconds" in figures}
    return min(times, key=times.__getitem__, default=None)


def share(clients: dict[str, Figures], peer: str | None = None) -> float | None:
    """The time of tffs over that of `peer`, or else of the fastest peer. None if either has no time."""
    ours, theirs = (clients.get(name, {}).get("seconds") for name in ("tffs", peer or fastest_peer(clients)))
    return ours / theirs if ours and theirs else None


def checks(row: Row, clients: dict[str, Figures]) -> list[Check]:
    ours = clients.get("tffs")
    if ours is None:
        return [Check("tffs was not run", None)]
    if "failure" in ours:
        return [Check("tffs failed", False)]
    found = []
    ratio = ours["seconds"] / row.link_seconds if row.ratio_to == LINK else share(clients, row.ratio_to)
    if row.max_ratio and ratio:
        of = f" of {row.ratio_to or fastest_peer(clients)}"
        found.append(_at_most("ratio", ratio, row.max_ratio, "{:.2f}", of))
    elif row.max_ratio:
        found.append(Check("no peer to compare with", None))
    if row.max_rss:
        found.append(_at_most("RSS", ours["rss"] / MIB, row.max_rss / MIB, "{:.0f}", " MiB"))
    if row.max_bytes_received and "bytes_received" in ours:
        found.append(_at_most("fetched", ours["bytes_received"] / MIB, row.max_bytes_received / MIB, "{:.1f}", " MiB"))
    for count, most in (("requests", row.max_requests), ("refused", row.max_refused)):
        if most and count in ours:
            found.append(_at_most(count, ours[count], most, "{:,.0f}"))
    if row.max_import_seconds:
        found.append(_at_most("import", ours["import_seconds"] * 1e3, row.max_import_seconds * 1e3, "{:.0f}", " ms"))
    return found


def baseline_checks(clients: dict[str, Figures]) -> list[Check]:
    if "baseline" not in clients:
        return []
    if ratio := share(clients, "baseline"):
        return [_at_most("ratio", ratio, _NOISE, "{:.2f}", " of baseline")]
    return [Check("no baseline to compare with", None)]


def growth_checks(growth: Growth, small: Figures, large: Figures) -> list[Check]:
    if failure := small.get("failure") or large.get("failure"):
        return [Check(failure, False)]
    allowed = TOLERANCE * (1 if growth.constant else growth.counts[1] / growth.counts[0])
    return [
        _at_most("time ratio", large["seconds"] / small["seconds"], allowed, "{:.1f}"),
        _at_most("CPU ratio", large["cpu"] / small["cpu"], allowed, "{:.1f}"),
        _at_most("RSS", large["rss"] / MIB, growth.max_rss / MIB, "{:.0f}", " MiB"),
    ]


def verdict(found: list[Check]) -> str:
    outcomes = {check.met for check in found}
    return "missed" if False in outcomes else "unknown" if None in outcomes else "met"


def _at_most(what: str, value: float, target: float, form: str, unit: str = "") -> Check:
    met = value <= target
    shown, most = form.format(value), form.format(target)
    if not met and shown == most:  # rounding hides the miss
        shown = f"{value:.5g}"
    return Check(f"{what} {shown} {'≤' if met else '>'} {most}{unit}", met)


def _machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model or platform.machine()}, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def _versions() -> dict[str, str]:
    wanted = [*(library.distribution for library in LIBRARIES.values()), "fsspec", "pandas", "zarr"]
    return {name: found.version for name in wanted if name for found in metadata.distributions(name=name)}
