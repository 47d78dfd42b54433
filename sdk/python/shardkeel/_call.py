"""A call that has not been made yet."""

import dataclasses
import re
from dataclasses import KW_ONLY, dataclass

from ._json import encode, present
from ._schema import Json


def checked_name(what: str, name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
        raise ValueError(f"the {what} {name!r:.80} is not a name: a lower-case letter, and then up to 63 of those, digits, _ and -")
    return name


@dataclass(frozen=True)
class Call:
    """A method, its input and its receiver, for a transaction, a send, a timer, a workflow's step or a webhook.

    The receiver is a type and an id, a singleton, a service, or a workflow and a run's id.
    """

    method: str
    input: object = None
    _: KW_ONLY
    type: str | None = None
    singleton: str | None = None
    service: str | None = None
    workflow: str | None = None
    id: str | None = None
    if_match: str | None = None  # for a step of a transaction

    def __post_init__(self) -> None:
        checked_name("method", self.method)
        if len(present(type=self.type, singleton=self.singleton, service=self.service, workflow=self.workflow)) != 1:
            raise ValueError(f"the call of {self.method} needs exactly one of type, singleton, service and workflow")
        # A copy, so that a later change of the input does not change the call.
        object.__setattr__(self, "input", encode(self.input))

    def to(self, id: str) -> "Call":
        """Returns the call with the id of its entity or its run."""
        return dataclasses.replace(self, id=id)


def addressed(call: Call) -> Json:
    """Returns a call as both protocols write it."""
    if call.id is None and (name := call.type or call.workflow):
        raise ValueError(f"the call of {name}.{call.method} has no id; add .to(id)")
    return present(**vars(call))
