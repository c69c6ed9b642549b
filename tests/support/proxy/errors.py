"""Refusals, worded as GCS words them."""

from tests.support.wire import Headers, Reply, json_reply

_REASONS = {
    400: "invalid",
    401: "required",
    403: "forbidden",
    404: "notFound",
    409: "conflict",
    410: "gone",
    412: "conditionNotMet",
    416: "requestedRangeNotSatisfiable",
    429: "rateLimitExceeded",
}


class Refusal(Exception):
    """Ends a request with an error status."""

    def __init__(self, status: int, message: str, *, headers=(), reason: str | None = None):
        super().__init__(message)
        self.status, self.message, self.headers = status, message, Headers(headers)
        self.reason = reason or _REASONS.get(status, "backendError")

    def reply(self, *, plain: bool = False) -> Reply:
        """Give the JSON form or, with `plain`, the bare text that media requests get."""
        if self.status == 304:
            return Reply(304)
        if plain:
            reply = Reply(self.status, self.message.encode(), Headers({"content-type": "text/html; charset=UTF-8"}))
        else:
            cause = {"domain": "global", "reason": self.reason, "message": self.message}
            reply = json_reply(
                {"error": {"code": self.status, "message": self.message, "errors": [cause]}}, self.status
            )
        reply.headers.update(self.headers)
        return reply


def no_such_object(bucket: str, name: str) -> Refusal:
    return Refusal(404, f"No such object: {bucket}/{name}")


def precondition_failed() -> Refusal:
    return Refusal(412, "At least one of the pre-conditions you specified did not hold.")


def integer(text, what: str) -> int:
    """Read a number that a client sent."""
    if not str(text).isdecimal():
        raise Refusal(400, f"Invalid value for {what}: {text!r}")
    return int(text)
