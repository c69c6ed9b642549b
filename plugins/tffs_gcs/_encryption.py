"""Which key a request names: a KMS key in its query, or a customer-supplied key in its headers."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from tffs.errors import FailedPreconditionError, InvalidArgumentError, OpError, PermissionDeniedError
from tffs.plugin import CreateOptions, Stat
from tffs_gcs._transport import Route

_T = TypeVar("_T")

_KMS_KEY = re.compile(r"(projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+)(/cryptoKeyVersions/[^/]+)?")
_PATHS_REMEMBERED = 4096


class Key:
    """A customer-supplied key. Its repr shows nothing of it."""

    def __init__(self, setting: str, given: object) -> None:
        import hashlib  # slow; this runs while the driver is built

        raw = given
        if isinstance(given, str | bytes) and not (isinstance(given, bytes) and len(given) == 32):
            with suppress(ValueError):
                raw = base64.b64decode(given.strip(), validate=True)
        if not (isinstance(raw, bytes) and len(raw) == 32):
            raise InvalidArgumentError(f"the setting {setting} takes keys of 32 bytes, as bytes or in base64")
        self._text = base64.b64encode(raw).decode()
        self.sha256 = base64.b64encode(hashlib.sha256(raw).digest()).decode()

    def headers(self, prefix: str = "X-Goog-Encryption") -> dict[str, str]:
        return {f"{prefix}-Algorithm": "AES256", f"{prefix}-Key": self._text, f"{prefix}-Key-Sha256": self.sha256}


class Choice(NamedTuple):
    """The key of a new object: at most one of the two."""

    kms_key: str | None = None
    supplied: Key | None = None

    def query(self, parameter: str = "kmsKeyName") -> dict[str, str]:
        return {} if self.kms_key is None else {parameter: self.kms_key}

    def headers(self) -> dict[str, str]:
        return {} if self.supplied is None else self.supplied.headers()


class Keys:
    """The keys of one filesystem.

    Attributes:
        supplied: the customer-supplied ones, by their SHA-256, which is how an object names its own.
    """

    def __init__(self, route: Route, kms_key: object, encryption_key: object, decryption_keys: object) -> None:
        if isinstance(decryption_keys, str | bytes):
            decryption_keys = [decryption_keys]
        if not isinstance(decryption_keys, list | tuple):
            raise InvalidArgumentError("the setting decryption_keys must be a list of keys")
        if kms_key is not None and encryption_key is not None:
            raise InvalidArgumentError("an object has one key: give the setting kms_key or encryption_key, not both")
        self._kms_key = None if kms_key is None else _kms_name(kms_key)
        self._writing = None if encryption_key is None else Key("encryption_key", encryption_key)
        keys = [*filter(None, [self._writing]), *(Key("decryption_keys", each) for each in decryption_keys)]
        self.supplied = {key.sha256: key for key in keys}
        self._fitting: dict[str, Key | None] = {}  # by path; only a hint
        if keys and not route.secure and (route.proxy is not None or not _is_loopback(route.server[0])):
            raise InvalidArgumentError(
                f"a customer-supplied key is never sent off this machine over plain HTTP, as to {route.name}. "
                "Use an https:// endpoint"
            )

    def for_new(self, options: CreateOptions, source: Stat | None = None, *, elsewhere: bool = False) -> Choice:
        """The first of: the call's key, the supplied key of `like`, a setting, the key of `like` or `source`.

        A KMS key serves one location, so a copy that goes `elsewhere`, to another bucket, gets that bucket's.
        """
        if (named := options.attributes.get("kms_key")) is not None:
            if self._writing is not None and options.like is None:
                raise InvalidArgumentError("this filesystem has an encryption_key, so it takes no kms_key")
            return Choice(kms_key=_kms_name(named))
        if (key := self.of(options.like) or self._writing) is not None:
            return Choice(supplied=key)
        like = options.like or source
        if self._kms_key is not None or like is None:
            return Choice(kms_key=self._kms_key)
        return Choice(None if elsewhere else like.kms_key, self.of(like))

    def of(self, file: Stat | None) -> Key | None:
        """The supplied key that a file was written with, if any."""
        if (sha256 := _sha256(file)) is not None and sha256 not in self.supplied:
            raise _missing_key(f"its key has the SHA-256 {sha256}")
        return None if sha256 is None else self.supplied[sha256]

    def for_compose(self, parts: Sequence[Stat], options: CreateOptions) -> Choice:
        choice = self.for_new(options)
        if any(self.of(part) is not choice.supplied for part in parts):
            raise FailedPreconditionError(
                "an append cannot add or remove a customer-supplied key. Copy the file under the new key first"
            )
        return choice

    def reading(self, path: str, request: Callable[[Mapping[str, str]], _T]) -> _T:
        """Make a request with the headers of each key in turn, and with none, until the object accepts one."""
        first = self._fitting.get(path, self._writing)
        for key in dict.fromkeys([first, *self.supplied.values(), None]) if self.supplied else (None,):
            try:
                result = request({} if key is None else key.headers())
            except InvalidArgumentError as error:
                said = error.message.lower()  # a download's refusal is plain text, with no reason to go by
                if "encryption key" not in said or "kms" in said or "managed" in said:
                    raise
                continue
            if key is not first:
                self._remember(path, key)
            return result
        raise _missing_key("none of this filesystem's fits" if self.supplied else "this filesystem has none")

    def describing(self, path: str, request: Callable[[Mapping[str, str]], Stat]) -> Stat:
        """A stat without the key succeeds but has no checksum, so it is repeated with the key that it names."""
        stat = self.reading(path, request)
        if stat.crc32c is None and (key := self.supplied.get(_sha256(stat) or "")) is not None:
            self._remember(path, key)
            return self.reading(path, request)
        return stat

    def _remember(self, path: str, key: Key | None) -> None:
        if len(self._fitting) >= _PATHS_REMEMBERED:
            self._fitting.clear()
        self._fitting[path] = key


def _sha256(file: Stat | None) -> str | None:
    sha256: str | None = ((file and file.native) or {}).get("customerEncryption", {}).get("keySha256")
    return sha256


def _missing_key(detail: str) -> OpError:
    return PermissionDeniedError(
        f"it is encrypted with a customer-supplied key, and {detail}. "
        "Give that key in the setting encryption_key or decryption_keys"
    )


def _kms_name(given: object) -> str:
    """The error leaves the value out, since it may be a secret key in the wrong place."""
    if not (isinstance(given, str) and (found := _KMS_KEY.fullmatch(given))):
        raise InvalidArgumentError("kms_key must be a name like projects/P/locations/L/keyRings/R/cryptoKeys/K")
    return found[1]


def _is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or re.fullmatch(r"127(\.[0-9]{1,3}){3}", host) is not None
