"""The op record and its registry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from converter.ir import Shape

Options = dict[str, Any]
# A dtype of None means that the op does not decide it, as with QUANTIZE.
ResultType = tuple[str | None, Shape]
_Rule = TypeVar("_Rule", bound=Callable[..., Any])

FLOAT = ("FLOAT32",)
FLOAT_INT32 = ("FLOAT32", "INT32")
NUMBERS = ("FLOAT32", "INT32", "INT64")
NUMBERS_AND_BOOL = (*NUMBERS, "BOOL")


class ShapeError(Exception):
    """The operands or options break the op's rule."""


class Op(NamedTuple):
    name: str
    # (options, *operands) to a result type, or a list of them. Its signature gives the operands.
    rule: Callable[..., Any]
    # (options, *arrays) to an array, or a list of them.
    evaluate: Callable[..., Any] | None = None
    # The unquantized types of its data that the builder emits it with. None is any.
    dtypes: tuple[str, ...] | None = None
    # Which operands hold the data, as opposed to axes and sizes.
    data: slice = slice(0, 1)
    # "moves" only copies elements, and "elementwise" works on each position alone.
    kind: Literal["moves", "elementwise", "other"] = "other"
    version: int = 1


OPS: dict[str, Op] = {}
ALL = slice(None)


def op(name: str, evaluate: Callable[..., Any] | None = None, **facts: Any) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        OPS[name] = Op(name, rule, evaluate, **facts)
        return rule

    return register


def infer(name: str, operands: list[Any], options: Options) -> list[ResultType]:
    """The types of an op's results. Raises ShapeError."""
    try:
        result = OPS[name].rule(options, *operands)
    except TypeError:
        raise ShapeError(f"it cannot take these {len(operands)} operands") from None
    except AttributeError:
        if None not in operands:
            raise
        raise ShapeError(f"input {operands.index(None)} may not be omitted") from None
    return result if isinstance(result, list) else [result]
