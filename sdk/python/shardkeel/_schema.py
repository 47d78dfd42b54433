"""Reads type annotations, and describes them in JSON Schema."""

import dataclasses
import enum
import functools
import types
import typing
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

Json = dict[str, Any]

DECIMAL_PATTERN = r"^-?[0-9]+(\.[0-9]+)?$"

_SCALARS: dict[object, Json] = {
    type(None): {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    str: {"type": "string"},
    Decimal: {"type": "string", "pattern": DECIMAL_PATTERN},
    # A worker does not check a format, so the pattern keeps most malformed times from a handler.
    datetime: {"type": "string", "format": "date-time", "pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"},
}


class Schema:
    """Adds JSON Schema keywords to a type, as in Annotated[int, Schema(minimum=1)]."""

    def __init__(self, **keywords: object) -> None:
        self.keywords = keywords


class Member(NamedTuple):
    """A field of a dataclass, or a key of a TypedDict."""

    attribute: str
    name: str  # in JSON
    type: Any
    required: bool


class Form(NamedTuple):
    """An annotation without its wrappers."""

    kind: Literal["any", "scalar", "choice", "optional", "list", "map", "record"]
    of: Any  # the scalar's or the record's class, the choices, or the type inside
    members: tuple[Member, ...] = ()


def json_name(field: "dataclasses.Field[Any]") -> str:
    return str(field.metadata.get("json", field.name))


@functools.lru_cache(maxsize=4096)
def form_of(annotation: Any) -> Form:
    """Raises TypeError for a type that has no form in JSON."""
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return form_of(args[0])
    if hasattr(annotation, "__supertype__"):  # a NewType
        return form_of(annotation.__supertype__)
    if annotation is Any or annotation is object or isinstance(annotation, TypeVar):
        return Form("any", None)
    if annotation is None or annotation in _SCALARS:
        return Form("scalar", annotation or type(None))
    if origin is Literal:
        return Form("choice", args)
    if isinstance(annotation, enum.EnumMeta):
        return Form("choice", tuple(annotation))
    if origin in (typing.Union, types.UnionType) and len(args) == 2 and types.NoneType in args:
        return Form("optional", args[1 - args.index(types.NoneType)])
    if origin is list:
        return Form("list", args[0] if args else Any)
    if origin is dict and (not args or form_of(args[0]) == Form("scalar", str)):
        return Form("map", args[1] if args else Any)
    if isinstance(origin, type) and (dataclasses.is_dataclass(origin) or typing.is_typeddict(origin)):
        return Form("record", origin, _members(origin, args))
    raise TypeError(
        f"{annotation!r} has no form in JSON; use a dataclass, a TypedDict, list[T], dict[str, T], T | None, "
        "a Literal, an Enum, str, int, float, bool, Decimal, datetime or Any"
    )


def _members(record: Any, args: tuple[Any, ...]) -> tuple[Member, ...]:
    given = dict(zip(getattr(record, "__parameters__", ()), args))
    hints = {name: _filled(hint, given) for name, hint in typing.get_type_hints(record, include_extras=True).items()}
    if typing.is_typeddict(record):
        return tuple(_key(name, hint, name in record.__required_keys__) for name, hint in hints.items())
    members = []
    for field in dataclasses.fields(record):
        if not field.init:
            raise TypeError(f"{record.__name__}.{field.name} has init=False, so it could not be loaded")
        required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        members.append(Member(field.name, json_name(field), hints[field.name], required))
    return tuple(members)


def _key(name: str, hint: Any, required: bool) -> Member:
    if get_origin(hint) in (typing.Required, typing.NotRequired):
        return Member(name, name, get_args(hint)[0], get_origin(hint) is typing.Required)
    return Member(name, name, hint, required)


def _filled(hint: Any, given: dict[Any, Any]) -> Any:
    """Puts a generic class's arguments in place of its type variables."""
    if isinstance(hint, TypeVar):
        return given.get(hint, Any)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(given.get(variable, Any) for variable in variables)] if variables else hint


def schema_of(annotation: Any, *, closed: bool = False, within: tuple[Any, ...] = ()) -> Json:
    """Describes a type. A closed schema refuses members that are not declared, as an input's should."""
    if get_origin(annotation) is Annotated:
        inner, *notes = get_args(annotation)
        keywords = {name: value for note in notes if isinstance(note, Schema) for name, value in note.keywords.items()}
        return schema_of(inner, closed=closed, within=within) | keywords
    if hasattr(annotation, "__supertype__"):
        return schema_of(annotation.__supertype__, closed=closed, within=within)
    form = form_of(annotation)
    inside = functools.partial(schema_of, closed=closed, within=(*within, annotation))
    match form.kind:
        case "any":
            return {}
        case "scalar":
            return dict(_SCALARS[form.of])
        case "choice":
            values = [choice.value if isinstance(choice, enum.Enum) else choice for choice in form.of]
            kinds = sorted({schema_of(type(value))["type"] for value in values})
            return {"type": kinds[0] if len(kinds) == 1 else kinds, "enum": values}
        case "optional":
            return _or_null(inside(form.of))
        case "list":
            return {"type": "array", "items": inside(form.of)}
        case "map":
            return {"type": "object", "additionalProperties": inside(form.of)}
        case "record":
            if annotation in within:  # it contains itself, and the deeper levels are checked when they are decoded
                return {"type": "object"}
            properties = {member.name: inside(member.type) for member in form.members}
            whole = not closed and dataclasses.is_dataclass(form.of)  # one that is written has all its fields
            required = [member.name for member in form.members if whole or member.required]
            return {"type": "object", "properties": properties, "required": required} | ({"additionalProperties": False} if closed else {})


def _or_null(schema: Json) -> Json:
    # Not anyOf, since a query string's parameter takes its type from "type".
    if "type" in schema:
        kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = list(dict.fromkeys([*kinds, "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
