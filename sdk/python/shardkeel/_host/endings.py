"""The exceptions with which a handler ends without a result."""

import re
import traceback

from .._json import millis
from .._schema import Json


def _text(detail: str) -> str:
    return str(detail).encode(errors="replace").decode()


def describe(error: BaseException) -> str:
    # The worker keeps the start of a text, so that has the error and the innermost frames.
    return _text(f"{error!r}\n{''.join(reversed(traceback.format_tb(error.__traceback__)))}")


class NoResult(Exception):
    """Ends a turn with a reply that changes nothing."""

    reply: Json


class Reject(NoResult):
    """Refuses a call with a status from 400 to 499. Nothing is changed."""

    def __init__(self, status: int, code: str, detail: str = "") -> None:
        if not 400 <= status <= 499 or code == "ok" or not re.fullmatch(r"[!-~]{1,64}", code):
            raise ValueError(f"a rejection has a status from 400 to 499 and one word as its code, not {status} and {code!r:.80}")
        super().__init__(detail)
        self.reply = {"rejection": {"status": status, "code": code, "detail": _text(detail)}}


class RetryAfter(NoResult):
    """Has a timer or a send run again after a pause, and uses no attempt. Raise it before doing anything outside."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self.reply = {"retry_after_ms": millis(seconds)}


class Fail(NoResult):
    """Uses an attempt of a timer or a send. A final failure makes it a dead letter at once."""

    def __init__(self, detail: str, *, final: bool = False) -> None:
        super().__init__(detail)
        self.reply = {"failure": {"detail": _text(detail), "final": final}}


class Suspended(BaseException):
    """Ends a run of a handler that needs an answer from the worker. `except Exception` lets it pass."""


class NotMine(Exception):
    """The worker follows the manifest of another copy of the program. It gets 503, so that timers and sends wait."""


def verdict(allowed: object, what: str) -> Json:
    """Returns the reply to an authorization. Only True allows, so a hook that forgets to return refuses."""
    if allowed is not True:
        raise Reject(403, "forbidden", f"this {what} is not allowed")
    return {"result": True}
