"""What the proxy saw on the wire."""

from dataclasses import dataclass, field

from tests.support.wire import Headers

KINDS = frozenset(
    {
        *("metadata", "download", "list", "patch", "delete", "batch"),
        *("upload", "start", "chunk", "status", "cancel"),
        *("compose", "restore", "rewrite", "move", "folder", "managed", "layout", "bucket", "other"),
    }
)


def check_kinds(kinds) -> None:
    """Refuse a misspelt kind, which would match nothing and let a test pass unseen."""
    if unknown := set(kinds) - KINDS:
        raise ValueError(f"unknown kinds of request {sorted(unknown)}; there are {sorted(KINDS)}")


@dataclass(eq=False)
class Record:
    """One request. It is logged on arrival, and its outcome is filled in before the reply is sent.

    `name` is the object or folder in the URL (the target of a compose, the source of a rewrite or move), or a
    listing's prefix. `range` is the Range or Content-Range header. `status` stays None if no reply was made.
    The byte counts are of bodies. `json` is the request's JSON body or part; `parts` are a batch's calls.
    """

    kind: str
    method: str
    name: str | None
    range: str | None = None
    status: int | None = None
    bytes_in: int = 0
    bytes_out: int = 0
    bucket: str | None = field(default=None, repr=False)
    destination: str | None = field(default=None, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    headers: Headers = field(default_factory=Headers, repr=False)
    json: dict = field(default_factory=dict, repr=False)
    parts: list["Record"] = field(default_factory=list, repr=False)
    start: float = field(default=0.0, repr=False)
    end: float | None = field(default=None, repr=False)
    connection: int = field(default=0, repr=False)


class Log(list[Record]):
    """Records in order of arrival."""

    def of(self, *kinds: str) -> list[Record]:
        check_kinds(kinds)
        return [record for record in self if record.kind in kinds]

    @property
    def downloads(self) -> list[Record]:
        return self.of("download")

    @property
    def kinds(self) -> list[str]:
        return [record.kind for record in self]
