"""Checks a worker's request, whichever server has taken it."""

import hmac
import logging
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from .._json import dumps, loads
from .._schema import Json
from .endings import NotMine
from .webhooks import fresh

MAX_REQUEST_BYTES = 32 << 20  # more than the largest body of a webhook in base64, or a state with a turn's rows

log = logging.getLogger("shardkeel")

_PATHS = {"GET": "/v1/manifest", "POST": "/v1/turn"}


def _secrets(given: str | Sequence[str] | None) -> list[bytes]:
    if given is None:
        file = os.environ.get("SHARDKEEL_REMOTE_SECRET_FILE")
        given = Path(file).read_text(encoding="utf-8-sig") if file else os.environ.get("SHARDKEEL_REMOTE_SECRET", "")
    secrets = [secret.strip().encode() for secret in ([given] if isinstance(given, str) else given)]
    if not secrets or any(len(secret) < 16 for secret in secrets):
        raise ValueError("set SHARDKEEL_REMOTE_SECRET to the workers' secret, which has at least 16 bytes")
    return secrets


def _refusal(status: int, why: str) -> tuple[int, bytes]:
    return status, dumps({"error": why})


class Endpoint:
    def __init__(
        self, manifest: Callable[[], Json], answer: Callable[[Json], Json], secret: str | Sequence[str] | None, max_request_bytes: int
    ) -> None:
        self._manifest, self._answer, self._secrets, self._max_bytes = manifest, answer, _secrets(secret), max_request_bytes

    def respond(self, method: str, path: str, header: Callable[[str], str], read: Callable[[int], bytes]) -> tuple[int, bytes]:
        """Returns a status and a body of JSON. Unless the status is 200, the request's body may be unread."""
        signed_path = _PATHS.get(method)  # whatever the base URL adds
        if signed_path is None or not path.endswith(signed_path):
            return _refusal(404, "there is no such path")
        stamp, length = header("Shardkeel-Timestamp"), header("Content-Length") or "0"
        if not fresh(stamp):
            return _refusal(401, "the timestamp is missing, or is not within five minutes of now")
        if not re.fullmatch(r"[0-9]{1,19}", length) or header("Transfer-Encoding"):
            return _refusal(411, "the request needs a Content-Length")
        if int(length) > self._max_bytes:
            return _refusal(413, f"the request has more than {self._max_bytes} bytes")
        try:
            body = read(int(length))
        except OSError:
            return _refusal(408, "the request did not arrive")
        message, signature = f"{stamp}\n{method}\n{signed_path}\n".encode() + body, header("Shardkeel-Signature").encode(errors="replace")
        if not any(hmac.compare_digest(b"v1=" + hmac.digest(key, message, "sha256").hex().encode(), signature) for key in self._secrets):
            return _refusal(401, "the signature is wrong")
        try:
            return 200, dumps(self._manifest() if method == "GET" else self._answer(loads(body)))
        except NotMine as error:
            return _refusal(503, str(error))
        except Exception:
            log.exception("a turn could not be read, or its reply not written")
            return _refusal(500, "the turn has failed")
