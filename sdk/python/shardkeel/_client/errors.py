"""What a client raises. The class says what is known about the call's effect."""

from typing import Any, NamedTuple


class Problem(NamedTuple):
    """A gateway's account of a failure, or the client's own, which has the status 0 if there was no answer."""

    status: int
    code: str
    detail: str
    step: int | None = None
    trace_id: str = ""


def problem_of(document: Any) -> Problem:
    return Problem(document["status"], document["code"], document.get("detail", ""), document.get("step"), document.get("trace_id", ""))


class Error(Exception):
    """A call has not succeeded. `step` is the index of the step that failed a transaction."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.status, self.code, self.detail, self.step, self.trace_id = problem

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class NotApplied(Error):
    """The call has had no effect, and never will."""


class UnsettledKey(str):
    """A key under which an attempt may have been applied. A call that is given one begins with that doubt."""


class OutcomeUnknown(Error):
    """The call may have taken effect, and still may. Repeat it with `key`, unless that is None."""

    def __init__(self, problem: Problem, key: str | None = None) -> None:
        super().__init__(problem)
        self.key: str | None = None if key is None else UnsettledKey(key)


class ReadFailed(Error):
    """A view, a query, a status or a watch could not be read. That says nothing of any command or run."""


class Unsuccessful(Error):
    """A run or an async command has ended otherwise than as done."""
