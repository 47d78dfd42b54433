"""Tests of typed values as JSON, and of their schemas."""

import enum
import unittest
from dataclasses import dataclass, field
from datetime import datetime, timezone
from decimal import Decimal
from typing import Annotated, Any, Literal, NewType, NotRequired, TypedDict

from shardkeel import DecodeError, Reply, Schema, decode
from shardkeel._json import dumps, encode, loads
from shardkeel._schema import schema_of

Cents = NewType("Cents", int)


class Colour(enum.Enum):
    RED = "red"


class Note(TypedDict):
    text: str
    at: NotRequired[datetime]


@dataclass(frozen=True, slots=True)
class Order:
    cents: Cents
    price: Decimal
    colour: Colour
    notes: dict[str, list[Note]]
    sender: Literal["a", "b"] = field(default="a", metadata={"json": "from"})
    next: "Order | None" = None


class Values(unittest.TestCase):
    def test_a_value_comes_back_as_it_was(self):
        notes = {"é": [{"text": "x", "at": datetime(2030, 1, 1, tzinfo=timezone.utc)}]}
        order = Order(2**64 + 1, Decimal("1.10"), Colour.RED, notes, "b", Order(1, Decimal("1E+2"), Colour.RED, {}))
        text = dumps(encode(order))
        self.assertIn(b'{"cents":18446744073709551617,"price":"1.10","colour":"red"', text)
        self.assertIn(b'"from":"b"', text)
        self.assertEqual(decode(Order, loads(text)), order)

    def test_what_json_would_change_is_refused(self):
        for value in float("nan"), [float("inf")], Decimal("NaN"), datetime(2030, 1, 1), "\ud800", {1: 2}, {1}, b"x", Order:
            with self.subTest(value=ascii(value)):
                self.assertRaises((TypeError, ValueError), encode, value)
        for text in b"NaN", b"[-Infinity]", b"1e999", b'"\xff"':
            self.assertRaises(ValueError, loads, text)

    def test_a_misfit_is_refused_with_its_place(self):
        misfits = [
            (int, True), (int, 2.5), (int, "2"), (int, 9007199254740993.0), (float, 2**53 + 1), (float, 10**400), (bool, 1), (str, None),
            (Decimal, 0.1), (Decimal, "NaN"), (datetime, "2030-01-01T00:00:00"), (Literal[1], True), (list[int], {}), (Note, []),
        ]
        for annotation, value in misfits:
            with self.subTest(annotation=annotation, value=value):
                self.assertRaisesRegex(DecodeError, r"^\$\.a\[0\] must be", decode, dict[str, list[annotation]], {"a": [value]})
        self.assertRaisesRegex(DecodeError, r"\$\.text is missing", decode, Note, {})

    def test_an_integer_may_be_written_as_a_float(self):
        self.assertEqual(repr(decode(list[int], [2.0])), "[2]")

    def test_a_generic_dataclass(self):
        reply = decode(Reply[Colour, list[Decimal]], {"message_id": "m", "from": "x", "request": "red", "result": ["1"], "new": 1})
        self.assertEqual(reply, Reply("m", "x", Colour.RED, [Decimal(1)]))


class Schemas(unittest.TestCase):
    def test_an_input_is_closed_and_an_output_whole(self):
        input, output = schema_of(Order, closed=True), schema_of(Order)
        self.assertEqual((input["required"], input["additionalProperties"]), (["cents", "price", "colour", "notes"], False))
        self.assertEqual((len(output["required"]), "additionalProperties" in output), (6, False))
        self.assertEqual(input["properties"]["next"], {"type": ["object", "null"]})

    def test_keywords_and_null(self):
        self.assertEqual(schema_of(Annotated[int, Schema(minimum=1)] | None), {"type": ["integer", "null"], "minimum": 1})
        self.assertEqual(schema_of(Colour | None), {"type": ["string", "null"], "enum": ["red", None]})
        self.assertEqual(schema_of(list[Any]), {"type": "array", "items": {}})

    def test_a_type_with_no_form_is_refused(self):
        for annotation in set[int], dict[int, str], int | str, bytes, list[complex]:
            self.assertRaisesRegex(TypeError, "no form in JSON", schema_of, annotation)
