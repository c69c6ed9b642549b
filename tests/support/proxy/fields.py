"""The `fields` parameter: `items(name,size),nextPageToken` or `items/name`."""

import re

from tests.support.proxy.errors import Refusal

_TOKEN = re.compile(r"[(),]|[^(),\s]+")


def select(value: dict, selector: str | None) -> dict:
    return _trim(value, _parse(selector)) if selector else value


def _parse(selector: str) -> dict:
    """Give the selection as a tree, in which an empty node keeps everything below it."""
    stack, last = [{}], None
    for token in _TOKEN.findall(selector):
        if token == "(" and last is not None:
            stack.append(last)
        elif token == ")" and len(stack) > 1:
            stack.pop()
        elif token in "()":
            raise Refusal(400, f"Invalid field selection {selector}")
        elif token != ",":
            last = stack[-1]
            for name in token.split("/"):
                last = last.setdefault(name, {})
    if len(stack) > 1:
        raise Refusal(400, f"Invalid field selection {selector}")
    return stack[0]


def _trim(value, tree: dict):
    if not tree or "*" in tree:
        return value
    if isinstance(value, list):
        return [_trim(item, tree) for item in value]
    if isinstance(value, dict):
        return {
            name: _trim(value[name], below) if below else value[name] for name, below in tree.items() if name in value
        }
    return value
