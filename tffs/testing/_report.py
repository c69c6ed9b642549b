"""The table at the end of a run. Its facts travel in the tests' reports, so it also works under pytest-xdist."""

from __future__ import annotations

import re
import textwrap
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

import pytest

from tffs import _fixtures

if TYPE_CHECKING:
    from tffs.testing._kit import Kit

_WIDTH = 110
_LACK = re.compile(r"(the (?:driver|test class) has no) (\w+)")


def record(request: pytest.FixtureRequest, kit: Kit) -> None:
    found = kit.capabilities()
    facts = {
        "driver": f"{type(kit.driver).__name__}, for {kit.store.scheme}://",
        "has": ", ".join(name for name, has in found.items() if has) or "only stat, read and list",
        "lacks": ", ".join(name for name, has in found.items() if not has) or "nothing",
    }
    request.node.user_properties.append((_fixtures._KIT_FACTS, facts))
    plugins = request.config.pluginmanager
    if not (plugins.is_registered(_fixtures) or plugins.has_plugin(__name__)):  # pytest may load no plugins by itself
        plugins.register(_Summary(), __name__)


class _Summary:
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        write(terminalreporter)


def write(terminal: Any) -> None:
    facts: dict[str, dict[str, str]] = {}
    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    skips: defaultdict[str, list[str]] = defaultdict(list)
    for outcome in ("passed", "failed", "error", "xfailed", "skipped"):
        for report in terminal.stats.get(outcome, ()):
            if found := dict(getattr(report, "user_properties", ())).get(_fixtures._KIT_FACTS):
                suite = "::".join(report.nodeid.partition("[")[0].split("::")[:-1])
                facts[suite] = found
                outcomes[suite][outcome] += 1
                if outcome == "skipped":
                    skips[suite].append(report.longrepr[2].removeprefix("Skipped: "))
    terminal.section("tffs conformance kit")
    for suite in sorted(facts):
        terminal.line(f"{suite}: {', '.join(f'{count} {outcome}' for outcome, count in outcomes[suite].items())}")
        for label, text in [*facts[suite].items(), *_grouped(skips[suite])]:
            terminal.line(textwrap.fill(text, _WIDTH, initial_indent=f"  {label:12}", subsequent_indent=" " * 14))


def _grouped(reasons: list[str]) -> list[tuple[str, str]]:
    """One row for each reason, and one for all that the driver or the test class lacks."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for reason in reasons:
        start, name = lack.groups() if (lack := _LACK.fullmatch(reason)) else (reason, "")
        groups[start].append(name)
    return [(f"{len(names)} skipped", f"{start} {', '.join(sorted(set(names)))}") for start, names in groups.items()]
