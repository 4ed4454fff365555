"""What TensorFlow's op registry says about each op: its results and the defaults of its attributes."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from converter.formats.tables import load_table

# The field of an AttrValue for each letter.
ATTRIBUTE_KINDS = {"s": "s", "i": "i", "f": "f", "b": "b", "t": "type", "h": "shape", "c": "tensor", "g": "func"}
_TENSORFLOW_JS_NAMES = {"FusedDepthwiseConv2dNative": "_FusedDepthwiseConv2dNative"}


class Argument(NamedTuple):
    name: str
    # A DataType number, or the attribute that holds the type or the list of types.
    type: int | str
    # The attribute that says how many tensors it stands for.
    sized_by: str | None


class OpDefinition(NamedTuple):
    inputs: list[Argument]
    outputs: list[Argument]
    # None where an attribute has no default.
    defaults: dict[str, Any]
    is_stateful: bool
    # A letter for each attribute, which is a capital for a list.
    kinds: dict[str, str]
    # None if any attribute is optional.
    fixed_attribute_count: int | None

    def is_of_its_kind(self, name: str, value: Any) -> bool:
        """Whether an AttrValue is what the op takes for that attribute. One that it does not have may be anything."""
        letter, given = self.kinds.get(name, ""), value.WhichOneof("value")
        if letter.isupper():
            kind = ATTRIBUTE_KINDS[letter.lower()]
            return given in ("list", None) and all(field.name == kind for field, _ in value.list.ListFields())
        return not letter or given == ATTRIBUTE_KINDS[letter]


@cache
def _table() -> dict[str, Any]:
    ops: dict[str, Any] = load_table("tensorflow")["ops"]
    return ops


@cache
def definition(op: str) -> OpDefinition | None:
    op = _TENSORFLOW_JS_NAMES.get(op, op)
    if op not in _table():
        return None
    inputs, outputs, defaults, is_stateful, kinds = _table()[op]
    operands, results = ([Argument(*item) for item in items] for items in (inputs, outputs))
    count = len(defaults) if all(default is None for default in defaults.values()) else None
    return OpDefinition(operands, results, defaults, is_stateful, dict(zip(defaults, kinds, strict=True)), count)


def is_stateless(op: str) -> bool:
    return bool((known := definition(op)) and not known.is_stateful)
