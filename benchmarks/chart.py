"""The chart: for each row, the time of tffs as a share of the fastest peer's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.results import Figures
from benchmarks.rows import Row

_FASTER, _SLOWER, _INK = "#2b7bba", "#d95f02", "#333333"
_LONGEST_BAR = 2.0


def draw(rows: list[tuple[Row, dict[str, Figures]]], machine: str, path: Path) -> None:
    rows = sorted(rows, key=lambda entry: results.share(entry[1]) or float("inf"))
    figure = Figure(figsize=(11, 1.6 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    right = 1.1
    times = []
    for y, (_, clients) in enumerate(rows):
        share, peer = results.share(clients), results.fastest_peer(clients)
        if share is None:
            times.append("tffs failed" if "failure" in clients.get("tffs", {}) else "no comparison")
            continue
        length = min(share, _LONGEST_BAR)
        right = max(right, length + 0.25)
        axes.barh(y, length, height=0.7, color=_SLOWER if share > 1 else _FASTER)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(length + 0.015, y, f"{share:.2f}", va="center", fontsize=9, color=_INK, bbox=backing)
        times.append(f"{clients['tffs']['seconds']:.2f} s against {clients[peer]['seconds']:.2f} s ({peer})")
    axes.axvline(1, color=_INK, linewidth=1)
    axes.set(xlim=(0, right), ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), [row.title for row, _ in rows], fontsize=9)
    axes.set_xlabel("time of tffs ÷ time of the best peer\nblue: tffs is faster; orange: it is slower; bars end at 2")
    beside = axes.secondary_yaxis("right")
    beside.set_ticks(range(len(rows)), times, fontsize=9)
    for side in (axes, beside):
        side.tick_params(axis="y", length=0)
        side.spines[["top", "left", "right"]].set_visible(False)
    figure.suptitle("tffs against the fastest other library for each workload (shorter is better)", weight="bold")
    figure.supxlabel(f"Simulated link, over TLS. {machine}.", fontsize=8, color=_INK)
    # A fixed salt and no date, so that the same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "tffs"}):
        figure.savefig(path, metadata={"Date": None}, facecolor="white")
