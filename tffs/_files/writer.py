"""The life of an all-or-nothing write: it is committed only when told to, and only by the process that began it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from types import TracebackType
from typing import Any, Self, TypeVar

from tffs._base.cancellation import begin_call
from tffs._base.frames import release_frames
from tffs._base.pool import spare
from tffs._files import appending, attributes, content_types, directories, upload
from tffs._mounts import Location
from tffs.errors import (
    AbortedError,
    AlreadyExistsError,
    FailedPreconditionError,
    FileChangedError,
    InvalidArgumentError,
    OpError,
    PermissionDeniedError,
)
from tffs.plugin import CreateOptions, Stat

_T = TypeVar("_T")

# Seconds that an abort waits for its cleaning up. The rest goes on in the background.
_ABORT_WAIT, _INTERRUPTED_WAIT = 3.0, 0.3


class Writer:
    """Threads take turns, since bytes written during a `sync` would be lost. `with` commits, or aborts on an error."""

    def __init__(self, at: Location, options: CreateOptions, *, append: bool = False) -> None:
        self.at = at
        self.stat: Stat | None = None  # as last published
        self.position = 0
        self.finished = False
        self._store = store = at.store
        self._pid = os.getpid()
        self._lock = threading.RLock()
        if store.settings.guess_content_type and options.content_type is None and not append:
            options = replace(options, content_type=content_types.guess(at))
        self._options = options
        self._pinned = not append or options.if_version is not None
        self._seen = store.change_mark()
        self._failure: OpError | None = None
        self._in_step = self._committed = False
        directories.check_target(at)
        self._upload: upload.BufferedUpload | appending.Append | None
        if append:
            appending.require_versions(store, at.path)
            base = store.find(at.path)
            if options.if_version is not None and (base is None or base.version != options.if_version):
                raise FileChangedError(f"it is no longer at version {options.if_version}; read it again", at.url)
            self.position = base.size if base else 0
            self._upload = appending.begin(at, options, base, seen=self._seen, pinned=self._pinned)
        else:
            self._upload = upload.begin(store, at.path, options)

    @property
    def inherited(self) -> bool:
        return self._pid != os.getpid()

    def write(self, data: memoryview) -> None:
        self._step(self._write, data)

    def sync(self) -> Stat:
        """Publish what has been written. Later writes are appended to it."""
        appending.require_versions(self._store, self.at.path)
        return self._step(self._publish)

    def commit(self) -> Stat:
        try:
            return self._publish() if self._committed else self._step(self._finish)
        except BaseException:
            self.fail()
            raise

    def fail(self, *, wait: bool = True) -> None:
        """Some bytes may be missing or doubled, so publish nothing more, and make each later call raise."""
        if not self.finished:
            self._failure = self._failure or self._interrupted()
            self.abort(wait=wait)

    def abort(self, *, wait: bool = True) -> None:
        self.finished = True
        if self._upload is None or self.inherited:
            return
        if not self._store.remote:
            self._discard()
        elif not sys.is_finalizing():
            task = spare.submit(self._discard)
            if wait and not task.queued:
                task.run()
            elif wait:
                task.wait(_ABORT_WAIT if isinstance(sys.exception(), Exception | None) else _INTERRUPTED_WAIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if kind is None:
            self.commit()
        else:
            self.abort()

    def _write(self, data: memoryview) -> None:
        if data:
            if self._upload is None:
                self._upload = appending.begin(self.at, self._options, self.stat, seen=self._seen, pinned=self._pinned)
            self._upload.write(data)
            self.position += len(data)

    def _publish(self) -> Stat:
        if self._upload is not None:
            self.stat = self._upload.commit()
            self._seen = self._store.change_mark()
            self._upload = None
        assert self.stat is not None
        return self.stat

    def _finish(self) -> Stat:
        stat = self._publish()
        self.finished = self._committed = True
        return stat

    def _discard(self) -> None:
        with self._lock:
            if self._in_step:  # a signal handler or a finalizer has broken into it, and it discards when it ends
                return
            pending, self._upload = self._upload, None
        if pending is not None:
            pending.abort()

    def _interrupted(self) -> AbortedError:
        return AbortedError("the write was interrupted, and cannot go on. Open it anew", self.at.url)

    def _step(self, call: Callable[..., _T], *args: object) -> _T:
        """After any failure some bytes may be missing, so nothing more is ever committed."""
        if self.inherited:
            raise FailedPreconditionError(
                "it was opened for writing before a fork, and only that process can go on with it. Open it anew",
                self.at.url,
            )
        begin_call()
        earlier, began = sys.exception(), False
        try:
            with self._lock:
                if self._in_step:
                    raise FailedPreconditionError(
                        "a signal handler or a finalizer used it in the middle of another call; try later", self.at.url
                    )
                if self._failure is not None and not self._committed:
                    raise self._failure
                if self.finished:
                    raise ValueError(f"I/O operation on closed file {self.at.url!r}; open it again")
                try:
                    self._in_step = began = True
                    result = call(*args)
                except BaseException as error:
                    self._failure = error if isinstance(error, OpError) else self._interrupted()
                    self._failure.filename = self.at.url  # and not a temporary part's
                    release_frames(error, earlier)
                    raise
                finally:
                    self._in_step = False
        finally:
            if began and (self.finished or self._failure is not None):
                self.abort()
        return result


def create_options(at: Location, mode: str, if_version: str | None, given: Mapping[str, Any]) -> CreateOptions:
    """Check a caller's arguments. `given` are its attributes."""
    if "x" in mode and if_version is not None:
        raise InvalidArgumentError("mode 'x' needs the file to be missing, and if_version needs it to exist", at.url)
    options = attributes.new_file(at, given)
    if "a" in mode and options.content_encoding is not None:
        raise InvalidArgumentError("an append cannot set content_encoding; write the whole file", at.url)
    if "x" not in mode and if_version is None:
        return options
    return replace(options, if_absent="x" in mode, if_version=None if if_version is None else str(if_version))


def unless_existing(at: Location, write: Callable[[bool], object]) -> bool:
    """Call `write` only if the file is missing, and say whether it was. Its argument is the `if_absent` to use."""
    with suppress(AlreadyExistsError):
        refuse_existing(at)
        write(at.store.supports_if_absent)
        return True
    return False


def refuse_existing(at: Location) -> None:
    """The early check of mode `x`, which spares an upload. The commit is the one that counts."""
    with suppress(PermissionDeniedError):  # an account may be allowed to create and not to look
        if at.store.find(at.path) is not None:
            raise AlreadyExistsError("it exists already. Choose another name, or overwrite it", at.url)
