"""Writes a caller's text into paths, query strings and headers, so that it stays text."""

import re
import secrets
from types import EllipsisType
from typing import NamedTuple
from urllib.parse import quote, urlencode

from .._call import checked_name
from .._json import dumps, encode
from .keys import MadeKey

Parameters = list[tuple[str, str]]
IfMatch = str | None | EllipsisType


class Address(NamedTuple):
    """An entity, a singleton, a run, a service or an index."""

    path: str
    parameters: tuple[tuple[str, str], ...] = ()

    def below(self, *segments: str) -> "Address":
        return self._replace(path="/".join([self.path, *segments]))

    def target(self, parameters: Parameters | None = None) -> str:
        query = urlencode([*self.parameters, *(parameters or [])], quote_via=quote)
        return f"{self.path}?{query}" if query else self.path


def address_of(collection: str, what: str, name: str, id: str) -> Address:
    if not isinstance(id, str):
        raise TypeError(f"an id is a str, not {type(id).__name__}")
    path = f"/v1/{collection}/{checked_name(what, name)}"
    # A proxy may decode and tidy a path, so only a plain id goes there.
    if re.fullmatch(r"[A-Za-z0-9._~@:-]+", id) and id != "-" and not id.endswith("."):
        return Address(f"{path}/{id}")
    return Address(f"{path}/-", (("_id", id),))


def message_segment(id: str) -> str:
    if not id.strip(".") or "/" in id:
        raise ValueError(f"{id!r:.80} is not the id of a message")
    return quote(id, safe="")


def scalar(name: str, value: object) -> str:
    value = encode(value)
    if value is None or isinstance(value, list | dict):
        raise ValueError(f"{name} is {value!r:.40}, which a query string cannot carry")
    return value if isinstance(value, str) else dumps(value).decode()


def own_name(name: str) -> str:
    if name.startswith("_"):  # such as _id, which would name another entity
        raise ValueError(f"the name {name!r:.80} begins with _, and so is the gateway's")
    return name


def query_input(input: object) -> Parameters:
    members = {} if input is None else encode(input)
    if not isinstance(members, dict):
        raise TypeError("a query's input is a dict or a dataclass")
    return [
        (own_name(name), scalar(name, element))
        for name, value in members.items()
        if value is not None
        for element in (value if isinstance(value, list) else [value])
    ]


def body_of(input: object) -> bytes:
    return b"" if input is None else dumps(encode(input))


def key_or_new(key: str | None) -> str:
    if key is None:
        return MadeKey(secrets.token_urlsafe(16))
    if not re.fullmatch(r"[ -~]{1,255}", key):
        raise ValueError("an idempotency key is 1 to 255 characters of printable ASCII")
    return key


def required_version(if_match: IfMatch) -> str | None:
    """Refuses None, which is the version of an absent entity. To take that for no condition would lose updates."""
    if if_match is ...:
        return None
    if not isinstance(if_match, str) or not re.fullmatch(r"[!#-~]+", if_match):
        raise ValueError(f"if_match is {if_match!r:.80}; give a result's version, or * for any stored entity. An absent one has no version")
    return if_match


def condition(if_match: IfMatch, if_absent: bool) -> dict[str, str]:
    headers = {"If-None-Match": "*"} if if_absent else {}
    if version := required_version(if_match):
        headers["If-Match"] = "*" if version == "*" else f'"{version}"'
    return headers


def version_of(etag: str | None) -> str | None:
    """A compressing proxy may have made the tag weak, or given it a suffix."""
    return None if etag is None else re.sub(r'^(W/)?"|(-gzip|-br|-zstd)?"$', "", etag)
