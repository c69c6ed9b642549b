"""The settings of the simulated link. server/link.go acts on them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Link:
    """The defaults stand for GCS as a VM sees it. Rates are in MB/s, and zero switches any setting off."""

    delay_ms: float = 40
    """Before each reply."""
    connect_ms: float = 4
    """More for a new connection."""
    page_ms: float = 60
    """More for a full page of 1,000 names, and in proportion for a shorter one."""
    connection_rate: float = 100
    total_rate: float = 1000
    up_rate: float = 0
    """For all uploads together. Without it, they share `total_rate` with the downloads."""
    late_share: float = 0
    """This share of replies comes `late_ms` later."""
    late_ms: float = 3000
    slow_share: float = 0
    """This share of the replies of 1 MiB or more moves at `slow_rate`."""
    slow_rate: float = 2
    requests_per_second: float = 0
    """Requests beyond this rate are refused with 429."""
    cut_after_bytes: int = 0
    """A connection is reset when the bodies of its requests exceed this."""
    seed: int = 1
    """Decides which replies are late or slow."""
