"""Loads and stores states and rows so that they keep the members which only newer code knows."""

from typing import Any

from .._json import DecodeError, Decoder, Encoder, encode
from .._schema import Form, Json


class Loader(Decoder):
    """Remembers, for one turn, the JSON that each dataclass, list and dict was made from."""

    def __init__(self) -> None:
        self.source_of: dict[int, Json] = {}  # by the id of an instance
        self.made_from: dict[int, Any] = {}  # by the id of its JSON
        self.contents_of: dict[int, Any] = {}  # by the id of a list or a dict
        self._instances: list[Any] = []  # keeps them alive, so that no id is used twice

    def decode(self, annotation: Any, value: Any, path: str) -> Any:
        decoded = super().decode(annotation, value, path)
        if isinstance(decoded, list | dict):
            self.contents_of[id(decoded)] = value
            self._instances.append(decoded)
        return decoded

    def record(self, form: Form, value: Json, path: str) -> Any:
        instance = super().record(form, value, path)
        self.source_of[id(instance)], self.made_from[id(value)] = value, instance
        self._instances.append(instance)
        return instance

    def store(self, annotation: Any, value: object, was: object, what: str) -> Any:
        """Returns the JSON of a value that takes the place of `was`. It fails if that could not be loaded again."""
        keeper = _Keeper(self)
        stored = keeper.encode(value, was)
        for old in keeper.displaced:
            if id(old) not in keeper.seen and _Keeper(self).encode(old, None) != encode(old):
                raise ValueError(
                    f"a new {type(old).__name__} has the place in a list of one with members that this code does not know, "
                    "so it cannot be told whether to keep those; change elements in place, or drop the members in a migration"
                )
        try:
            Decoder().decode(annotation, stored, what)
        except DecodeError as error:
            raise TypeError(f"it could not be loaded again: {error}") from error
        return stored


class _Keeper(Encoder):
    """An instance that was loaded keeps its unknown members wherever it goes. A new one gets those of its place."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.seen: set[int] = set()
        self.displaced: list[Any] = []  # loaded elements of lists whose index a new instance has now

    def encode(self, value: Any, was: Any) -> Any:
        return super().encode(value, self._loader.contents_of.get(id(value), was))

    def record(self, value: Any, was: Json) -> Json:
        self.seen.add(id(value))
        source = self._loader.source_of.get(id(value), was if id(was) in self._loader.made_from else {})
        return source | super().record(value, source)

    def elements(self, elements: list[Any] | tuple[Any, ...], was: list[Any]) -> list[Any]:
        for element, source in zip(elements, was):
            if id(element) not in self._loader.source_of and id(source) in self._loader.made_from:
                self.displaced.append(self._loader.made_from[id(source)])
        # An index proves nothing, so only an inner list gets what was there, and only to look for displaced elements.
        return [self.encode(element, was[i] if isinstance(element, list) and i < len(was) else None) for i, element in enumerate(elements)]
