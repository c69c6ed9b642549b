"""The table of adapters leaves nothing out without a reason."""

from tests.promises.adapters import ADAPTERS, CALLS


def test_each_adapter_has_each_call_or_says_why_not():
    for kind in ADAPTERS:
        assert {call for call in CALLS if not hasattr(kind, call)} <= kind.lacks.keys() <= CALLS, kind.name
