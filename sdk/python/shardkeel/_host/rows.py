"""One turn's reads and writes of its tables."""

from collections.abc import Iterable
from typing import Any, NoReturn

from .._schema import Json
from .endings import Fail, Suspended
from .stored import Loader

MAX_READS = 1024  # in one reply


class Rows:
    def __init__(self, posted: Json, loader: Loader, tables: Iterable[str]) -> None:
        self.loader, self.tables = loader, set(tables)
        self.last_keys: dict[str, int] = dict(posted.get("last_keys", {}))
        self.writes: list[Json] = []
        # The JSON of the rows that the turn has read, by table and key. A put keeps their unknown members.
        self.loaded: dict[str, dict[object, Any]] = {}
        # Once there is a reply, it stands whatever the handler does about the exception.
        self.reply: Json | None = None
        self._answers: list[Json] = posted.get("answers", [])

    def read(self, reads: list[Json]) -> list[Json]:
        """Returns the answers, or else ends the handler, which runs again when the worker has them."""
        answers, self._answers = self._answers[:len(reads)], self._answers[len(reads):]
        for answer, read in zip(answers, reads):
            if answer["read"] != read:
                why = f"the handler reads table {read['table']} otherwise than in its last run; let it depend on nothing but its turn"
                self._suspend(Fail(why).reply)
        if len(answers) < len(reads):
            self._suspend({"reads": reads[len(answers):][:MAX_READS], "writes": list(self.writes)})
        return answers

    def _suspend(self, reply: Json) -> NoReturn:
        self.reply = self.reply or reply
        raise Suspended
