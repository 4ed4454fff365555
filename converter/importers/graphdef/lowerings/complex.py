"""Ops on complex numbers, in terms of their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from converter.building.builder import Builder, is_all
from converter.building.complex import Complex
from converter.building.failure import Refusal
from converter.importers.graphdef.lowerings.arithmetic import atan2, broadcast_together
from converter.importers.graphdef.lowerings.table import LOWERINGS, lowering
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value

# Each of these does to both parts what it does to real numbers.
_LINEAR = frozenset(
    """
    Add AddN AddV2 BroadcastTo Concat ConcatV2 Cumsum EnsureShape ExpandDims Fill Gather GatherNd GatherV2 Mean
    MirrorPad Neg Pack Pad PadV2 Reshape Reverse ReverseV2 Roll Select SelectV2 Slice Split SplitV Squeeze StridedSlice
    Sub Sum Tile Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)
_OF_THE_REAL_PART = ("Shape", "ShapeN", "Size", "Rank", "Cast")


def is_complex(value: Value) -> bool:
    return value.dtype in ("COMPLEX64", "COMPLEX128")


def on_complex_inputs(b: Builder, node: TfNode, inputs: Sequence[Value]) -> Value | list[Value]:
    """An op that is written for real numbers."""
    on_reals: Callable[..., Value | list[Value]] = partial(LOWERINGS[node.op].function, b, node)
    if node.op == "Cast" and node["DstT"] == inputs[0].dtype:
        return on_reals(*inputs)
    numbers = [Complex.of(b, x) for x in inputs]
    if node.op in _OF_THE_REAL_PART:
        return on_reals(*(x.real for x in numbers))
    if node.op in _FORMULAS:
        return _FORMULAS[node.op](b, *numbers).joined(b)
    if node.op == "OnesLike":
        return Complex(b.fill(b.shape(numbers[0].real), 1, "FLOAT32")).joined(b)
    if node.op == "Pow" and inputs[1].shape == () and is_all(inputs[1], 2):
        return numbers[0].times(b, numbers[0]).joined(b)
    if "MatMul" in node.op or (node.op == "Einsum" and len(inputs) == 2):
        left, right = (
            x.conjugate(b) if node.get(flag) else x for x, flag in zip(numbers, ("adj_x", "adj_y"), strict=True)
        )
        return left.times(b, right, partial(LOWERINGS[node.op].function, b, node)).joined(b)
    if node.op == "ConjugateTranspose":
        numbers[0] = numbers[0].conjugate(b)
    elif node.op not in _LINEAR:
        raise Refusal(f"{node.op} of complex numbers cannot be converted", code="dtype")
    sides = [x.both(b) if is_complex(given) else (given, given) for x, given in zip(numbers, inputs, strict=True)]
    real, imag = (on_reals(*side) for side in zip(*sides, strict=True))
    if isinstance(real, list) and isinstance(imag, list):
        return [Complex(*pair).joined(b) for pair in zip(real, imag, strict=True)]
    assert isinstance(real, Value) and isinstance(imag, Value)
    return Complex(real, imag).joined(b)


def _quotient(b: Builder, x: Complex, y: Complex) -> Complex:
    if y.imag is None:
        return x.each(lambda part: b.div(part, y.real))
    return x.times(b, y.conjugate(b)).each(lambda part: b.div(part, y.power(b)))


def _exp(b: Builder, x: Complex) -> Complex:
    real, imag = x.both(b)
    return Complex(b.op("COS", imag), b.op("SIN", imag)).each(partial(b.mul, b.op("EXP", real)))


_FORMULAS: dict[str, Callable[..., Complex]] = {
    "Mul": lambda b, x, y: x.times(b, y),
    "Square": lambda b, x: x.times(b, x),
    "Div": _quotient,
    "RealDiv": _quotient,
    "Reciprocal": lambda b, x: _quotient(b, Complex(b.scalar(1, "FLOAT32")), x),
    "Exp": _exp,
    "Log": lambda b, x: Complex(b.mul(b.op("LOG", x.power(b)), 0.5), atan2(b, *reversed(x.both(b)))),
}


@lowering("Complex")
def _complex(b: Builder, _node: TfNode, real: Value, imag: Value) -> Value:
    if real.dtype != "FLOAT32":
        raise Refusal("circle has no float64 for the parts of a complex128", "pass --float32", "dtype")
    return Complex(*broadcast_together(b, real, imag)).joined(b)


@lowering("Real", "Imag", "Conj", "ComplexAbs", "Angle", takes="complex")
def _of_complex(b: Builder, node: TfNode, x: Value) -> Value:
    number = Complex.of(b, x)
    if node.op == "Conj":
        return number.conjugate(b).joined(b)
    if node.op == "ComplexAbs":
        return b.op("SQRT", number.power(b))
    real, imag = number.both(b)
    return atan2(b, imag, real) if node.op == "Angle" else real if node.op == "Real" else imag
