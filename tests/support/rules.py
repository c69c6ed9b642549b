"""The behaviours of real GCS that a test has to ask for."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Rules:
    """Set any of these at any moment. They hold for every bucket until the test ends."""

    # The most entries on a page, and how many empty pages with a token precede each.
    page_size: int = 1000
    empty_pages: int = 0
    # Media replies come in chunked encoding, without Content-Length.
    chunked_media: bool = False

    # The most new bytes kept from one chunk. Real GCS keeps multiples of 256 KiB.
    accept_at_most: int | None = None
    # A session answers 410 once it has taken this many chunks. See also `Server.expire_sessions`.
    session_chunks: int | None = None

    # How many calls of a rewrite answer with a token before one finishes it.
    rewrite_tokens: int = 0
    # How many rewrite tokens have expired when they are used, which gives 410.
    expired_rewrites: int = 0
    # Without it, moveTo is answered as the emulator answers it.
    move: bool = True
    move_missing_is_403: bool = False
    # For an object's name, the statuses that its next parts in batches get, one each.
    batch_failures: dict[str, list[int]] = field(default_factory=dict)
    # The least time in seconds between two changes of one name; real GCS has 1. Sooner gives 429.
    write_interval: float = 0.0

    # The valid bearer tokens, or None to ask for none. Anyone may read the objects named in `public`,
    # and read and list everything with `public_bucket`.
    tokens: set[str] | None = None
    public: set[str] = field(default_factory=set)
    public_bucket: bool = False
    # Permissions that the caller lacks, such as "buckets.get", "objects.list" or "objects.delete".
    denied: set[str] = field(default_factory=set)
    # A caller who may not list gets 403 instead of 404 for a missing object.
    hide_missing: bool = False
    requester_pays: bool = False

    # A change that repeats an x-goog-gcs-idempotency-token gets the first reply, if that was a success.
    idempotency: bool = False
    # The KMS key of a new object whose request names none.
    default_kms_key: str | None = None
    # An organization's policy refuses, with 412, a new object that has no KMS key.
    require_kms_key: bool = False

    # A replaced or deleted object becomes noncurrent; and what would be gone for good becomes soft-deleted.
    versioning: bool = False
    soft_delete: bool = False
    # Uniform bucket-level access, under which a predefined ACL gives 400.
    uniform_access: bool = False

    hierarchical: bool = False
    # How many calls on folders, such as polls, a folder rename stays unfinished for.
    operation_polls: int = 0
    # The error, with a gRPC code, that a folder rename ends in. Nothing is moved then.
    operation_error: dict | None = None
    # A zonal bucket is hierarchical too.
    zonal: bool = False

    @property
    def has_folders(self) -> bool:
        return self.hierarchical or self.zonal
