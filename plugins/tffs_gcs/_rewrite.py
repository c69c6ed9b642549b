"""A copy inside the service, which may take many calls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from tffs.errors import AbortedError, UnavailableError
from tffs.plugin import CreateOptions
from tffs_gcs._client import Client
from tffs_gcs._upload import retry_commit

_STARTS = 3


def rewrite(
    client: Client,
    url: str,
    query: Mapping[str, str],
    resource: Mapping[str, Any],
    options: CreateOptions,
    keys: Mapping[str, str],
) -> dict[str, Any]:
    """The new object's resource. `keys` are headers. If the service forgets its place (410), the copy starts again."""
    for start in range(_STARTS):
        step = partial(
            client.call, "POST", url, document=resource, options=options, slow=True, attempt=start, headers=keys
        )
        reply = step(query)
        try:
            while not reply.get("done"):
                if not reply.get("rewriteToken"):
                    raise UnavailableError("the server neither finished the copy nor said how to go on")
                going_on = partial(step, {**query, "rewriteToken": reply["rewriteToken"]})
                reply = retry_commit(client.context, going_on)  # here, rather than lose the steps before it
        except AbortedError as error:
            said = error.message
        else:
            return dict(reply.get("resource", {}))
    raise AbortedError(f"the server lost its place in the copy {_STARTS} times, and stored nothing. {said}. Try later")
