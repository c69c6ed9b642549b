"""A request in flight, as other threads see it, and the thread that ends those that have stalled."""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

if sys.platform == "linux":
    import fcntl

_LEAST_RATE = 100  # bytes a second, over a whole `timeout`; a hundred transfers can share a link of 10 kB/s
_LEAST_BYTES = 64  # more than two TLS records of one byte
_CHECKS = 10  # in one `timeout`
_LONGEST_PAUSE = 0.5
_IDLE_SECONDS = 1.0  # after which the thread leaves
_SIOCOUTQ = 0x5411
_BYTES_RECEIVED = slice(128, 136)  # of Linux's tcp_info


class Transfer:
    """`moved`, `interrupt` and `check` are safe at any time: they reach a connection only while it is attached."""

    __slots__ = ("_lock", "_mark", "_meter", "_moved", "_quiet", "_socket", "cancelled", "stalled", "timeout")

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.cancelled = self.stalled = False
        self._lock = threading.RLock()
        self._socket: socket.socket | None = None
        self._meter: Callable[[], int] | None = None
        self._moved = 0
        self._mark: tuple[int, int] | None = None
        self._quiet = 0.0

    def moved(self) -> int:
        with self._lock:
            if self._meter is not None:
                self._moved = max(self._moved, self._meter())
            return self._moved

    def interrupt(self) -> None:
        with self._lock:
            self.cancelled = True
            self._shut()

    def attach(self, sock: socket.socket, meter: Callable[[], int] | None = None) -> None:
        with self._lock:
            self._socket, self._meter = sock, meter
            if self.cancelled or self.stalled:
                self._shut()

    def detach(self) -> bool:
        """Whether the connection is untouched. From here on it stays so."""
        with self._lock:
            self.moved()
            self._socket = self._meter = None
            return not (self.cancelled or self.stalled)

    def check(self, elapsed: float) -> None:
        """End the transfer if it has moved too little for a whole `timeout`."""
        with self._lock:
            if self._socket is None:
                return
            unsent, arrived = _kernel_counts(self._socket)
            moved = self.moved() - unsent
            least = max(_LEAST_BYTES, _LEAST_RATE * self.timeout)
            if self._mark is None or max(abs(moved - self._mark[0]), abs(arrived - self._mark[1])) >= least:
                self._mark, self._quiet = (moved, arrived), 0.0
                return
            self._quiet += elapsed
            if self._quiet >= self.timeout:
                self.stalled = True
                self._shut()

    def _shut(self) -> None:
        if self._socket is not None:
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # not SSLSocket's, which drops its TLS state


def _kernel_counts(sock: socket.socket) -> tuple[int, int]:
    """Bytes that the peer has yet to acknowledge, and bytes that have arrived, even as part of a TLS record."""
    unsent = arrived = 0
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.stop)
            arrived = int.from_bytes(info[_BYTES_RECEIVED], sys.byteorder)
            unsent = int.from_bytes(fcntl.ioctl(sock, _SIOCOUTQ, bytes(4)), sys.byteorder)
    return unsent, arrived


class Watchdog:
    """Neither libcurl's speed limit nor a socket's timeout can tell a trickle from a send buffer that drains."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._transfers: set[Transfer] = set()
        self._running = threading.Lock()  # held for the thread; nobody ever waits for it
        self._alarm = threading.Lock()  # released to wake it
        self._pause = _LONGEST_PAUSE
        self._used = False

    def add(self, transfer: Transfer) -> bool:
        """False if no thread can be started, and the caller must bound its wait itself."""
        self._transfers.add(transfer)
        self._used = True
        if self._running.acquire(blocking=False):
            try:
                threading.Thread(target=self._run, name="tffs-watchdog", daemon=True).start()
            except RuntimeError:
                self._running.release()
                return False
        elif transfer.timeout < self._pause * _CHECKS:
            with suppress(RuntimeError):
                self._alarm.release()
        return True

    def discard(self, transfer: Transfer) -> None:
        self._transfers.discard(transfer)

    def _run(self) -> None:
        while True:
            try:
                self._watch()
            finally:
                self._running.release()
            if not self._transfers or not self._running.acquire(blocking=False):
                return

    def _watch(self) -> None:
        idle = 0.0
        while idle < _IDLE_SECONDS:
            self._pause = _LONGEST_PAUSE  # so that one which is added during the next line sounds the alarm
            self._pause = pause = min([_LONGEST_PAUSE, *(each.timeout / _CHECKS for each in self._transfers.copy())])
            began = time.monotonic()
            self._alarm.acquire(timeout=pause)
            # Time in which this process did not run is not the server's silence.
            elapsed = min(time.monotonic() - began, 2 * pause + 0.02)
            self._check(elapsed)
            idle = 0.0 if self._used or self._transfers else idle + elapsed
            self._used = False

    def _check(self, elapsed: float) -> None:
        for transfer in self._transfers.copy():
            transfer.check(elapsed)


watchdog = Watchdog()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=watchdog.reset)
