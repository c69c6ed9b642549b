"""What a client sent, without what two clients may differ in."""

from datetime import datetime

_INCIDENTAL = {"prettyPrint", "projection", "fields", "maxResults", "endOffset", "name", "crc32c", "contentType"}


def sent(server, call, *kinds):
    """For each request of these kinds: its kind, name, query with the encryption headers, and JSON."""
    server.log.clear()
    call()
    return [
        (each.kind, each.name, _plain(each.query) | _keys(each.headers), _plain(each.json))
        for each in server.log.of(*kinds)
    ]


def _keys(headers):
    return {name.lower(): value for name, value in headers.items() if "encryption" in name.lower()}


def _plain(fields):
    kept = {name: "true" if value == "True" else value for name, value in fields.items() if name not in _INCIDENTAL}
    return kept | ({"customTime": datetime.fromisoformat(kept["customTime"])} if "customTime" in kept else {})
