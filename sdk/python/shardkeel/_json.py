"""Turns typed values into JSON and back, and refuses whatever would change on the way."""

import dataclasses
import enum
import json
import math
import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from types import NoneType
from typing import Any, NoReturn, TypeVar

from ._schema import DECIMAL_PATTERN, Form, Json, form_of, json_name

T = TypeVar("T")


class DecodeError(ValueError):
    """Some JSON does not fit its type. The message names the place."""


def dumps(value: object) -> bytes:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()


def loads(data: bytes) -> Any:
    return json.loads(data.decode(), parse_constant=_finite, parse_float=_finite)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text:.40} is not a number that a float can hold")
    return number


def present(**members: object) -> Json:
    """Returns the members that are not None."""
    return {name: value for name, value in members.items() if value is not None}


def millis(seconds: float | None) -> int | None:
    return None if seconds is None else max(0, round(seconds * 1000))


def encode(value: object) -> Any:
    """Returns a copy of a value that is made of JSON's types alone."""
    return Encoder().encode(value, None)


def decode(into: type[T], value: object) -> T:
    """Makes a value of a type, such as a dataclass or a list of them, from JSON. It passes over unknown members."""
    decoded: T = Decoder().decode(into, value, "$")
    return decoded


class Encoder:
    """A subclass can use `was`, the JSON that was stored in the value's place."""

    def encode(self, value: Any, was: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.encode(value.value, None)
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, str):
            value.encode()  # refuses half of a surrogate pair here, and not after a step or a turn has ended
            return value
        if isinstance(value, float | Decimal):
            if not math.isfinite(value):
                raise ValueError(f"JSON has no {value}")
            return value if isinstance(value, float) else f"{value:f}"
        if isinstance(value, datetime):
            if value.utcoffset() is None:
                raise ValueError(f"the time {value} has no time zone")
            return value.isoformat()
        if isinstance(value, list | tuple):
            return self.elements(value, was if isinstance(was, list) else [])
        was = was if isinstance(was, dict) else {}
        if isinstance(value, Mapping):
            return {self._name(name): self.encode(member, was.get(name)) for name, member in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.record(value, was)
        raise TypeError(f"{type(value).__name__} is not JSON")

    def elements(self, elements: list[Any] | tuple[Any, ...], was: list[Any]) -> list[Any]:
        return [self.encode(element, None) for element in elements]

    def record(self, value: Any, was: Json) -> Json:
        return {json_name(f): self.encode(getattr(value, f.name), was.get(json_name(f))) for f in dataclasses.fields(value)}

    def _name(self, name: object) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"the key {name!r:.40} is not a str, and would come back from JSON as one")
        return self.encode(name, None)


class Decoder:
    """What it returns shares nothing with the JSON that it was given."""

    def decode(self, annotation: Any, value: Any, path: str) -> Any:
        form = form_of(annotation)
        match form.kind:
            case "any":
                return encode(value)
            case "scalar":
                return _scalar(form.of, value, path)
            case "choice":
                for choice in form.of:
                    if encode(choice) == value and isinstance(encode(choice), bool) == isinstance(value, bool):
                        return choice
                _refuse(path, f"one of {encode(form.of)}", value)
            case "optional":
                return None if value is None else self.decode(form.of, value, path)
            case "list":
                if not isinstance(value, list):
                    _refuse(path, "an array", value)
                return [self.decode(form.of, element, f"{path}[{i}]") for i, element in enumerate(value)]
        if not isinstance(value, dict):
            _refuse(path, "an object", value)
        if form.kind == "map":
            return {name: self.decode(form.of, member, f"{path}.{name:.80}") for name, member in value.items()}
        return self.record(form, value, path)

    def record(self, form: Form, value: Json, path: str) -> Any:
        members = {}
        for member in form.members:
            if member.name in value:
                members[member.attribute] = self.decode(member.type, value[member.name], f"{path}.{member.name}")
            elif member.required:
                raise DecodeError(f"{path}.{member.name} is missing")
        if not dataclasses.is_dataclass(form.of):  # a TypedDict, which has room for unknown members
            return {name: members[name] if name in members else encode(member) for name, member in value.items()}
        try:
            return form.of(**members)
        except ValueError as error:  # from its __post_init__
            raise DecodeError(f"{path}: {error}") from error


_WANTED = {
    NoneType: "null",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    Decimal: 'a decimal number in a string, such as "1.50"',
    datetime: "a time in RFC 3339",
}


def _scalar(wanted: type, value: Any, path: str) -> Any:
    given = type(value)
    if given is wanted:
        return value
    if wanted is NoneType and value == {}:  # which is how a worker writes that there is no input
        return None
    # JSON Schema counts 2.0 as an integer. From 2⁵³ on, a float may have been rounded already.
    if wanted is int and given is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if wanted is Decimal and (given is int or given is str and re.fullmatch(DECIMAL_PATTERN, value)):
        return Decimal(value)
    try:
        if wanted is float and given is int and float(value) == value:
            return float(value)
        if wanted is datetime and given is str and (time := datetime.fromisoformat(value)).tzinfo:
            return time
    except (ValueError, OverflowError):
        pass
    _refuse(path, _WANTED[wanted], value)


def _refuse(path: str, wanted: str, value: object) -> NoReturn:
    raise DecodeError(f"{path} must be {wanted}, not {value!r:.60}")
