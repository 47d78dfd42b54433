"""Decides whether a failed request is sent again, and what its caller is told. It does no I/O."""

import random
from dataclasses import dataclass, field, replace
from typing import Literal

from .errors import Error, NotApplied, OutcomeUnknown, Problem, ReadFailed, UnsettledKey
from .keys import MadeKey


@dataclass(frozen=True)
class Request:
    method: Literal["GET", "POST", "DELETE"]
    target: str
    body: bytes | None = None
    headers: dict[str, str] = field(default_factory=dict)
    key: str | None = None
    cancels: bool = False  # it cancels an async command, which can be repeated without a key
    to_service: bool = False
    entity_type: str | None = None
    wait: int = 0  # seconds for which the gateway may hold it

    @property
    def repeatable(self) -> bool:
        """Whether it may be sent again although it may have been applied."""
        return self.method == "GET" or self.key is not None or self.cancels


@dataclass(frozen=True)
class Failure:
    """How one attempt has ended."""

    problem: Problem
    not_applied: bool  # proven, by a gateway's problem document or by the want of a connection
    passing: bool  # another attempt may fare better
    replayed: bool = False  # it is the answer that is stored under the key
    retry_after: float = 0
    key: str | None = None  # the problem's field: "refused" or "needed"


def pause(failures: int) -> float:
    """Returns the seconds before the next attempt. They vary, so that clients which failed together do not return together."""
    return random.uniform(0.5, 1) * min(2.0, 0.05 * (1 << min(failures, 6)))


class Attempts:
    """What is known of one call."""

    def __init__(self, request: Request) -> None:
        self._request = request
        # Whether some attempt may have been applied. Only an answer that covers every attempt ends the doubt.
        self.in_doubt = isinstance(request.key, UnsettledKey)
        self._asked_again = False

    def drops_key(self, failure: Failure) -> bool:
        """Reports whether the call is to begin anew with no key. Only the key keeps an attempt that is in doubt from applying twice."""
        return failure.key == "refused" and failure.not_applied and isinstance(self._request.key, MadeKey) and not self.in_doubt

    def again(self, failure: Failure) -> bool:
        """Notes a failure, and reports whether another attempt is both safe and of use."""
        request, problem = self._request, failure.problem
        if request.method == "GET":
            return failure.passing
        # The handler has made calls of its own, which the caller would make again with a new key.
        if failure.key == "needed" and isinstance(request.key, MadeKey):
            failure = replace(failure, not_applied=False)
        if failure.not_applied and (failure.replayed or request.cancels and problem.code == "already_started"):
            self.in_doubt = False
            return False
        # What a service's handler did before it failed stays done, whatever the outcome says.
        if not failure.not_applied or request.to_service and problem.status == 500:
            self.in_doubt = True
        if failure.passing:
            return request.repeatable or not self.in_doubt
        # A handler's rejection is stored under the key, and so covers the earlier attempts. A gateway's own
        # refusal does not, and looks the same. They differ in a repeat, where only the first is replayed.
        if self.in_doubt and request.key is not None and failure.not_applied and problem.status < 500 and not self._asked_again:
            self._asked_again = True
            return True
        return False

    def error(self, last: Problem) -> Error:
        if self._request.method == "GET":
            return ReadFailed(last)
        if not self.in_doubt:
            return NotApplied(last)
        # The last problem's code must not show, or a caller who matches on it would take the call for refused.
        detail = f"the call may have been applied; its last attempt ended with {last.code}: {last.detail}"
        return OutcomeUnknown(Problem(504, "outcome_unknown", detail, trace_id=last.trace_id), self._request.key)
