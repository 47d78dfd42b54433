"""Guards against the two ways in which an undo would pass for done, and not have taken its own step back."""

import contextlib
from collections.abc import Callable
from types import FunctionType

from .._schema import Json


class Undo:
    """It runs after the workflow's function has ended, when a variable of a loop has the value for a later step."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function, self._declared_with = function, _variables(function)

    def run(self) -> None:
        for name, now in _variables(self._function).items():
            then = self._declared_with.get(name)  # None stands for a value that was still to come
            if then is not None and then is not now and then != now:
                raise TypeError(f"the variable {name} has changed since this undo was declared; bind it, as in lambda {name}={name}: …")
        self._function()


def _variables(function: Callable[[], object]) -> dict[str, object]:
    """Returns the values that a function would now take from those around it."""
    values: dict[str, object] = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # it has none yet
                values[name] = cell.cell_contents
    return values


def loose_steps(did: list[Json]) -> list[str]:
    """Returns the steps with an effect that have been issued, and neither waited for nor raced."""
    seen = {action["name"] for action in did if action["op"] == "get"} | {step for action in did for step in action.get("of", ())}
    issued = (action for action in did if action["op"] in ("run", "call", "transaction", "child") and not action.get("detached"))
    return [action["name"] for action in issued if action["name"] not in seen]
