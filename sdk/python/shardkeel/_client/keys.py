"""The idempotency keys that the client makes, and the types for which it makes none."""

import math
import time

LOCAL_SECONDS = 60.0
MAX_LOCAL_TYPES = 1024  # beyond which all are forgotten


class MadeKey(str):
    """A key that the client has made, and so may do without."""


class LocalTypes:
    """The types that have lately refused every key. To send them none spares each call a round trip.

    An entry that is out of date costs a call its key, and so some retries, but not its safety.
    """

    def __init__(self) -> None:
        self._until: dict[str, float] = {}

    def __contains__(self, name: str) -> bool:
        return time.monotonic() < self._until.get(name, -math.inf)

    def add(self, name: str) -> None:
        if len(self._until) >= MAX_LOCAL_TYPES:
            self._until.clear()
        self._until[name] = time.monotonic() + LOCAL_SECONDS
