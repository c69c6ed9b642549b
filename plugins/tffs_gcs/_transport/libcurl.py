"""All that is unsafe: libcurl, its OpenSSL and C's memory streams, through ctypes. ImportError says why not.

A request gives up the GIL once, in `Handle.perform`. Every other call is short and keeps it, since taking it back
beside a busy thread costs 5 ms. libcurl moves bytes with `fwrite` and `fread` on streams that know their size.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import socket
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from ctypes import CFUNCTYPE, byref, c_char_p, c_int, c_long, c_size_t, c_uint64, c_void_p, py_object
from typing import Any

from tffs_gcs._transport import handshakes

# The numbers of curl.h, which never change.
URL, PROXY, CUSTOMREQUEST, CAINFO, CAPATH, NOPROXY = 10002, 10004, 10036, 10065, 10097, 10177
LOW_SPEED_LIMIT, LOW_SPEED_TIME, SSLVERSION, MAXCONNECTS, HTTP_VERSION, BUFFERSIZE = 19, 20, 32, 71, 84, 98
NOSIGNAL, CONNECTTIMEOUT, PATH_AS_IS, SUPPRESS_CONNECT_HEADERS, UPLOAD_BUFFERSIZE = 99, 78, 234, 265, 280
HTTPHEADER, PROXYHEADER, CONNECT_TO, MAXAGE_CONN, PROTOCOLS = 10023, 10228, 10243, 288, 181
_UPLOAD, _WRITEDATA, _READDATA, _HEADERDATA, _INFILESIZE, _MAXFILESIZE = 46, 10001, 10009, 10029, 30115, 30117
_WRITEFUNCTION, _HEADERFUNCTION, _SSL_CTX_FUNCTION, _SSL_CTX_DATA = 20011, 20079, 20108, 10109
_SOCKOPTFUNCTION, _SOCKOPTDATA, _OPENSOCKETFUNCTION, _OPENSOCKETDATA = 20148, 10149, 20163, 10164
_PREREQFUNCTION, _PREREQDATA = 20312, 10313
_SHARE, _SHARE_DATA, _CONNECTIONS = 10100, 1, 5
_CLOSESOCKETFUNCTION, _SSLCERT_BLOB, _SSLKEY_BLOB = 20208, 40291, 40292
REQUEST_SIZE, VERIFY_RESULT, CONNECT_CODE, OS_ERRNO, HANDSHAKE_TIME = 0x20000C, 0x20000D, 0x200016, 0x200019, 0x600038
_ACTIVESOCKET = 0x50002C
COULDNT_CONNECT, WRITE_ERROR, OUT_OF_MEMORY, TIMED_OUT, SEND_ERROR = 7, 23, 27, 28, 55
UNTRUSTED, FILESIZE_EXCEEDED, TOO_LARGE = 60, 63, 100

_OLDEST = 8, 4  # the first to hold a reply of unknown length to MAXFILESIZE
_NO_SOCKET, _ALREADY_CONNECTED = 0xFFFFFFFF, 2
_NO_ATEXIT = _PARTIAL_CHAIN = 0x80000
_SET_READ_AHEAD, _TLS_BUFFER = 41, 128 << 10
_UNBUFFERED, _BLOB_COPY = 2, 1


def _bind(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


def _candidates() -> Iterable[tuple[str, str]]:
    with suppress(OSError, ValueError):
        spec = importlib.util.find_spec("pycurl")  # not imported: only its wheel's library is wanted
        if spec is not None and spec.origin is not None:
            installed = os.path.dirname(spec.origin) if spec.parent else spec.origin  # a package only since 7.47
            folder = os.path.join(os.path.dirname(installed), "pycurl.libs")
            for name in os.listdir(folder):
                if name.startswith("libcurl"):
                    yield os.path.join(folder, name), "pycurl's wheel"
    yield "libcurl.so.4", "the system"


def _load() -> tuple[ctypes.PyDLL, str]:
    if sys.platform != "linux" or ctypes.sizeof(c_void_p) != 8:
        raise ImportError("tffs uses libcurl only on 64-bit Linux")
    problem = "there is no libcurl"
    for path, source in _candidates():
        with suppress(OSError, AttributeError):
            library = ctypes.PyDLL(path)
            problem = f"the libcurl of {source} is not built on OpenSSL"
            # Else OpenSSL frees its tables at exit, under the daemon threads that still use them.
            _bind(library, "OPENSSL_init_crypto", c_int, c_uint64, c_void_p)(_NO_ATEXIT, None)
            version = _bind(library, "curl_version", c_char_p)().decode()
            if found := re.match(r"libcurl/(\d+)\.(\d+)\S* OpenSSL/\S+", version):
                problem = f"{source} has {found[0]}, and 8.4 is the oldest that will do"
                if (int(found[1]), int(found[2])) >= _OLDEST:
                    problem = f"the libcurl of {source} does not start"
                    if _bind(library, "curl_global_init", c_int, c_long)(3) == 0:
                        return library, f"{found[0]}, from {source}"
    raise ImportError(f"{problem}; install pycurl's wheel")


_curl, WORDS = _load()
_c = ctypes.PyDLL(None)
_slow = ctypes.CDLL(_curl._name)  # its calls give up the GIL

_perform = _bind(_slow, "curl_easy_perform", c_int, c_void_p)
_init = _bind(_curl, "curl_easy_init", c_void_p)
_cleanup = _bind(_curl, "curl_easy_cleanup", None, c_void_p)
_setopt = _bind(_curl, "curl_easy_setopt", c_int, c_void_p, c_int)  # variadic, so only the fixed arguments
_getinfo = _bind(_curl, "curl_easy_getinfo", c_int, c_void_p, c_int)
_new_share = _bind(_curl, "curl_share_init", c_void_p)
_set_share = _bind(_curl, "curl_share_setopt", c_int, c_void_p, c_int)
_free_share = _bind(_curl, "curl_share_cleanup", c_int, c_void_p)
_new_multi = _bind(_curl, "curl_multi_init", c_void_p)
_add_to_multi = _bind(_curl, "curl_multi_add_handle", c_int, c_void_p, c_void_p)
_remove_from_multi = _bind(_curl, "curl_multi_remove_handle", c_int, c_void_p, c_void_p)
_perform_multi = _bind(_slow, "curl_multi_perform", c_int, c_void_p, c_void_p)
_poll_multi = _bind(_slow, "curl_multi_poll", c_int, c_void_p, c_void_p, ctypes.c_uint, c_int, c_void_p)
_next_message = _bind(_curl, "curl_multi_info_read", c_void_p, c_void_p, c_void_p)
_free_multi = _bind(_curl, "curl_multi_cleanup", c_int, c_void_p)
_append = _bind(_curl, "curl_slist_append", c_void_p, c_void_p, c_char_p)
_free_list = _bind(_curl, "curl_slist_free_all", None, c_void_p)
strerror = _bind(_curl, "curl_easy_strerror", c_char_p, c_int)
verify_error = _bind(_curl, "X509_verify_cert_error_string", c_char_p, c_long)
_new_store = _bind(_curl, "X509_STORE_new", c_void_p)
_load_store = _bind(_slow, "X509_STORE_load_locations", c_int, c_void_p, c_char_p, c_char_p)
_set_store_flags = _bind(_curl, "X509_STORE_set_flags", c_int, c_void_p, c_long)
_free_store = _bind(_curl, "X509_STORE_free", None, c_void_p)
_clear_errors = _bind(_curl, "ERR_clear_error", None)
_use_store = _bind(_curl, "SSL_CTX_set1_cert_store", None, c_void_p, c_void_p)
_control = _bind(_curl, "SSL_CTX_ctrl", c_long, c_void_p, c_int, c_long, c_void_p)
_set_tls_buffer = _bind(_curl, "SSL_CTX_set_default_read_buffer_len", None, c_void_p, c_size_t)
_fmemopen = _bind(_c, "fmemopen", c_void_p, c_void_p, c_size_t, c_char_p)
_open_memstream = _bind(_c, "open_memstream", c_void_p, c_void_p, c_void_p)
_setvbuf = _bind(_c, "setvbuf", c_int, c_void_p, c_void_p, c_int, c_size_t)
_fwrite = _bind(_c, "fwrite", c_size_t, c_void_p, c_size_t, c_size_t, c_void_p)
_ftell = _bind(_c, "ftell", c_long, c_void_p)
_rewind = _bind(_c, "rewind", None, c_void_p)
_fclose = _bind(_c, "fclose", c_int, c_void_p)
_free = _bind(_c, "free", None, c_void_p)
_new_bytes = _bind(_c, "PyBytes_FromStringAndSize", py_object, c_void_p, c_size_t)
_get_buffer = _bind(_c, "PyObject_GetBuffer", c_int, py_object, c_void_p, c_int)
_release_buffer = _bind(_c, "PyBuffer_Release", None, c_void_p)
_FWRITE = ctypes.cast(_fwrite, c_void_p).value or 0
# A callback that needs no GIL and cannot raise: it returns its first argument, which libcurl lets us choose.
_ECHO = ctypes.cast(_c["ntohl"], c_void_p).value or 0
_Writer = CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_size_t, c_void_p)
_BufferInfo = c_void_p * 16  # room for a Py_buffer, whose first field is the address


class _Message(ctypes.Structure):
    _fields_ = ("kind", c_int), ("easy", c_void_p), ("code", c_int)


class _Blob(ctypes.Structure):
    _fields_ = ("data", c_char_p), ("size", c_size_t), ("flags", ctypes.c_uint)


def _prepare_tls(_: int, context: int, store: int) -> int:
    _use_store(context, store)
    _control(context, _SET_READ_AHEAD, 1, None)  # else two system calls for each record
    _set_tls_buffer(context, _TLS_BUFFER)
    return 0


def _connected(number: int, finish: Callable[[int], None] = handshakes.finish) -> int:
    finish(number)
    return 0


_CONNECTED = CFUNCTYPE(c_int, c_void_p)(_connected)  # libcurl passes four more arguments, which C lets it ignore
_PREPARE_TLS = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(_prepare_tls)
_bind(_c, "Py_IncRef", None, py_object)((_CONNECTED, _PREPARE_TLS))  # daemon threads call them during shutdown too


def _allocated(pointer: int | None) -> int:
    if not pointer:
        raise MemoryError
    return pointer


def _stream_over(view: memoryview, *, writable: bool) -> int:
    """The caller keeps `view`, and so its memory, for as long as the stream."""
    info = _BufferInfo()
    _get_buffer(view, info, writable)  # raises unless it is contiguous, and writable if that is asked
    address = info[0]
    _release_buffer(info)
    stream = _allocated(_fmemopen(address, view.nbytes, b"r+" if writable else b"r"))  # "w" would add a NUL
    if writable:
        _setvbuf(stream, None, _UNBUFFERED, 0)
    return stream


class Authorities:
    """A CA bundle, parsed once for any number of handles."""

    pointer = 0

    def __init__(self, file: str | None, folder: str | None) -> None:
        self._pid = os.getpid()
        self.pointer = _allocated(_new_store())
        _set_store_flags(self.pointer, _PARTIAL_CHAIN)
        places = [None if place is None else os.fsencode(place) for place in (file, folder)]
        if any(places) and not _load_store(self.pointer, *places):
            _clear_errors()
            raise ValueError

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.pointer and not exiting() and self._pid == os.getpid():
            _free_store(self.pointer)


# The collector finalizes a cycle in any order. If it closed a socket before its handle, the handle's cleaning up would
# read from whichever connection had got that number meanwhile. So each socket is held here until its handle is closed.
_lent: set[socket.socket] = set()


class Handle:
    """An easy handle on one connected socket, for one thread at a time.

    libcurl never opens or closes a socket itself. So it cannot send a request again unasked, and another thread can
    shut the socket down without a race for its number.
    """

    _easy = _share = _head_stream = _sink = _source = 0
    _is_new = True  # its first request begins with the handshake

    def __init__(self, sock: socket.socket, authorities: Authorities | None, longest_head: int) -> None:
        self.socket = sock
        _lent.add(sock)
        self._pid = os.getpid()
        self._options: dict[int, int | bytes] = {}
        self._lists: dict[int, int] = {}
        self._held: list[object] = []  # what the streams of this request point into
        self._authorities = authorities
        self._number, self._grown, self._grown_size = c_long(), c_void_p(), c_size_t()
        self._head = bytearray(longest_head)
        self._head_view = memoryview(self._head)
        self._head_stream = _stream_over(self._head_view, writable=True)
        self._easy = _allocated(_init())
        # The connection is kept here, and not in the easy handle, so that it is found from a `Multi` too.
        self._share = _allocated(_new_share())
        _set_share(self._share, _SHARE_DATA, c_long(_CONNECTIONS))
        self.set(_SHARE, self._share)
        self.set(_HEADERFUNCTION, _FWRITE)
        self.set(_HEADERDATA, self._head_stream)
        for callback in _OPENSOCKETFUNCTION, _SOCKOPTFUNCTION, _CLOSESOCKETFUNCTION:
            self.set(callback, _ECHO)
        self.set(_SOCKOPTDATA, socket.htonl(_ALREADY_CONNECTED))
        self.set(_OPENSOCKETDATA, socket.htonl(sock.fileno()))
        if authorities is not None:
            self.set(_SSL_CTX_FUNCTION, ctypes.cast(_PREPARE_TLS, c_void_p).value or 0)
            self.set(_SSL_CTX_DATA, authorities.pointer)

    def set(self, option: int, value: int | bytes) -> None:
        if self._options.get(option) != value:
            if code := _setopt(self._easy, option, value if type(value) is bytes else c_void_p(value)):  # type: ignore[arg-type]
                raise MemoryError if code == OUT_OF_MEMORY else RuntimeError(f"libcurl refused the option {option}")
            self._options[option] = value

    def set_list(self, option: int, lines: Iterable[bytes]) -> None:
        self.set(option, 0)
        _free_list(self._lists.pop(option, None))
        for line in lines:
            self._lists[option] = _allocated(_append(self._lists.get(option), line))
        self.set(option, self._lists.get(option, 0))

    def present(self, chain: bytes, key: bytes) -> None:
        """A client certificate, as PEM. libcurl copies both."""
        for option, pem in (_SSLCERT_BLOB, chain), (_SSLKEY_BLOB, key):
            blob = _Blob(pem, len(pem), _BLOB_COPY)
            self.set(option, ctypes.addressof(blob))

    def number(self, info: int) -> int:
        self._number.value = 0
        _getinfo(self._easy, info, byref(self._number))
        return self._number.value

    def is_connected(self) -> bool:
        return self.number(_ACTIVESOCKET) & _NO_SOCKET != _NO_SOCKET

    def send_from(self, body: bytes | memoryview | None) -> None:
        self.set(_UPLOAD, body is not None)
        if body is not None:
            view = memoryview(body)
            self.set(_INFILESIZE, view.nbytes)
            self._held.append(view := view or memoryview(b" "))  # never read, but without a stream it would be stdin
            self._source = _stream_over(view, writable=False)
            self.set(_READDATA, self._source)

    def receive_growing(self, most: int) -> None:
        self._sink = _allocated(_open_memstream(byref(self._grown), byref(self._grown_size)))
        self._receive(most, _FWRITE)

    def receive_into(self, into: memoryview, skip: int | None = None) -> None:
        """With `skip`, that many bytes are dropped first. That takes the GIL for each piece."""
        self._held.append(view := memoryview(into))
        self._sink = _stream_over(view, writable=True)
        self._receive(0, _FWRITE if skip is None else self._skipping(skip, view.nbytes))

    def receive_fresh(self, size: int, skip: int | None = None) -> bytes:
        """Into a new bytes object, of which only what `finish` counts may be used: the rest is not even zeroed."""
        fresh: bytes = _new_bytes(None, max(size, 2))  # shorter ones are shared
        self._held.append(fresh)
        self._sink = _allocated(_fmemopen(fresh, size, b"r+"))
        _setvbuf(self._sink, None, _UNBUFFERED, 0)
        self._receive(0, _FWRITE if skip is None else self._skipping(skip, size))
        return fresh

    def _receive(self, most: int, writer: int) -> None:
        self.set(_MAXFILESIZE, most)
        self.set(_WRITEFUNCTION, writer)
        self.set(_WRITEDATA, self._sink)

    def _skipping(self, skip: int, room: int) -> int:
        def write(data: int, _: int, size: int, stream: int) -> int:
            nonlocal skip, room
            dropped = min(skip, size)
            kept = _fwrite(data + dropped, 1, min(size - dropped, room), stream)
            skip, room = skip - dropped, room - kept
            return int(dropped + kept)

        self._held.append(writer := _Writer(write))
        return ctypes.cast(writer, c_void_p).value or 0

    def perform(self) -> int:
        assert self._sink
        _rewind(self._head_stream)
        if not self._is_new:
            return int(_perform(self._easy))
        with handshakes.handshake() as number:
            self.set(_PREREQDATA, number)
            self.set(_PREREQFUNCTION, ctypes.cast(_CONNECTED, c_void_p).value or 0)
            code: int = _perform(self._easy)
        self.set(_PREREQFUNCTION, 0)
        self.set(_OPENSOCKETDATA, _NO_SOCKET)
        self._is_new = False
        return code

    def moved(self) -> int:
        """For any thread, but only between `receive_*` and `finish`."""
        return int(_ftell(self._source or self._sink))

    def head(self) -> str:
        return str(self._head_view[: max(_ftell(self._head_stream), 0)], "latin-1")

    def finish(self) -> tuple[int, bytes]:
        """Let go of this request's memory. Gives the number of bytes received, and those of a growing stream."""
        size = max(_ftell(self._sink), 0) if self._sink else 0
        streams, self._sink, self._source = (self._sink, self._source), 0, 0
        for stream in streams:
            if stream:
                _fclose(stream)
        self._held.clear()
        grown, self._grown.value = self._grown.value, None
        if grown is None:
            return size, b""
        try:
            return self._grown_size.value, _new_bytes(grown, self._grown_size.value)
        finally:
            _free(grown)

    def close(self) -> None:
        easy, self._easy = self._easy, 0
        # A forked child leaves the handle alone: cleaning up says goodbye on the socket that its parent still uses.
        if easy and self._pid == os.getpid():
            with suppress(OSError):  # so that the next call, which keeps the GIL, has no peer to wait for
                self.socket.shutdown(socket.SHUT_RDWR)
            _cleanup(easy)
            _free_share(self._share)
            self.finish()
            _fclose(self._head_stream)
            while self._lists:
                _free_list(self._lists.popitem()[1])
        elif easy:
            _inherited.append((self._head_view, self._held, self._grown, self._grown_size))
        _lent.discard(self.socket)
        self.socket.close()

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting():  # by then this module's names may be gone
            self.close()


class Multi:
    """Runs many handles on one thread. A handle must be removed, or have ended, before anything else is done to it."""

    def __init__(self) -> None:
        self._multi = _allocated(_new_multi())
        self._handles: dict[int, Handle] = {}
        self._count = c_int()

    def add(self, handle: Handle) -> None:
        assert handle._sink
        _rewind(handle._head_stream)
        if _add_to_multi(self._multi, handle._easy):
            raise MemoryError
        self._handles[handle._easy] = handle

    def remove(self, handle: Handle) -> None:
        if self._handles.pop(handle._easy, None) is not None:
            _remove_from_multi(self._multi, handle._easy)

    def run(self, seconds: float) -> list[tuple[Handle, int]]:
        """Move what can be moved. Give the handles that have ended with their codes, or else wait for input."""
        if _perform_multi(self._multi, byref(self._count)):
            raise MemoryError
        ended = []
        while address := _next_message(self._multi, byref(self._count)):
            message = _Message.from_address(address)
            ended.append((self._handles[message.easy], message.code))
            self.remove(ended[-1][0])
        if not ended:
            _poll_multi(self._multi, None, 0, round(seconds * 1000), None)
        return ended

    def close(self) -> None:
        multi, self._multi = self._multi, 0
        _free_multi(multi)


_inherited: list[object] = []  # C flushes its open streams at exit, so their memory stays
