"""The table that ends a run of the conformance kit. Its facts travel in the tests' reports, as pytest-xdist needs."""

from __future__ import annotations

import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import pytest

_FACTS = "tffs_kit"  # the property of a test's report that describes its driver
_WIDTH = 110
_LACK = re.compile(r"(the (?:driver|test class) has no) (\w+)")


def record(request: pytest.FixtureRequest, driver: str, capabilities: Iterable[str]) -> None:
    request.node.user_properties.append((_FACTS, {"driver": driver, "has": ", ".join(capabilities)}))
    hooks = request.config.hook.pytest_terminal_summary.get_hookimpls()
    if not any(hook.function.__module__.startswith("tffs.") for hook in hooks):  # the fixtures may be turned off
        request.config.pluginmanager.register(sys.modules[__name__])


def pytest_terminal_summary(terminalreporter: Any) -> None:
    facts: dict[str, dict[str, str]] = {}
    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    skips: defaultdict[str, list[str]] = defaultdict(list)
    for outcome in ("passed", "failed", "error", "xfailed", "skipped"):
        for report in terminalreporter.stats.get(outcome, ()):
            if found := dict(getattr(report, "user_properties", ())).get(_FACTS):
                suite = "::".join(report.nodeid.partition("[")[0].split("::")[:-1])
                facts[suite] = found
                outcomes[suite][outcome] += 1
                if outcome == "skipped":
                    skips[suite].append(report.longrepr[2].removeprefix("Skipped: "))
    if facts:
        terminalreporter.section("tffs conformance kit")
    for suite in sorted(facts):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes[suite].items())
        terminalreporter.line(f"{suite}: {counts}")
        for label, text in [*facts[suite].items(), *_grouped(skips[suite])]:
            row = textwrap.fill(text, _WIDTH, initial_indent=f"  {label:12}", subsequent_indent=" " * 14)
            terminalreporter.line(row)


def _grouped(reasons: list[str]) -> list[tuple[str, str]]:
    """One row for each reason, and one for all that the driver or the test class lacks."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for reason in reasons:
        start, name = lack.groups() if (lack := _LACK.fullmatch(reason)) else (reason, "")
        groups[start].append(name)
    return [(f"{len(names)} skipped", f"{start} {', '.join(sorted(set(names)))}") for start, names in groups.items()]
