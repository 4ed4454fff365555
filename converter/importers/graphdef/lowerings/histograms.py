"""Counting values."""

from __future__ import annotations

import numpy as np

from converter.building.builder import Builder, Size, rank_of, shape_of
from converter.building.failure import Refusal
from converter.building.indexing import saturated_int32
from converter.building.sorting import count_up_to
from converter.importers.graphdef.lowerings.scattering import counts, segments
from converter.importers.graphdef.lowerings.table import lowering
from converter.importers.graphdef.nodes import TfNode
from converter.ir import Value
from converter.ops.dims import Array, constant, one_int

# Times this, a float32 comes apart into two halves of 12 bits.
_SPLITTER = (1 << 12) + 1
_MAX_BINS_AT_RUN_TIME = 1 << 12


@lowering("Bincount", "DenseBincount")
def _bincount(b: Builder, node: TfNode, ids: Value, count: Value, weights: Value) -> Value:
    """DenseBincount counts each row of a matrix for itself."""
    rows = b.dims(ids)[:1] if node.op == "DenseBincount" and rank_of(ids) == 2 else []
    ids, count = saturated_int32(b, ids), b.int32(count)
    places = b.add(ids, b.expand_dims(b.mul(b.arange(rows[0]), count), 1)) if rows else ids
    places, total = b.reshape(b.select(b.less(ids, count), places, -1), [-1]), b.product([*rows, count])
    if node.get("binary_output"):
        sums = b.minimum(counts(b, places, total), 1)
    elif 0 in shape_of(weights):
        sums = counts(b, places, total)
    else:
        sums = segments(b, "Sum", b.reshape(weights, [-1]), places, total)
    return b.reshape(b.cast(sums, weights.dtype), [*rows, count])


@lowering("HistogramFixedWidth")
def _histogram(b: Builder, node: TfNode, x: Value, limits: Value, count: Value) -> Value:
    """TensorFlow finds a value's bin in float64, so float32 alone would misplace those at the edges."""
    x, known, bins = b.reshape(x, [-1]), constant(limits), one_int(count)
    if known is not None and bins and known[0] < known[1]:
        b.session.spend(bins)
        places = count_up_to(b, b.constant(_edges(known, bins)), x)
    elif x.dtype.startswith("INT"):
        places = _bins_of_integers(b, b.cast(x, "INT64"), b.cast(limits, "INT64"), count)
    elif bins and bins > _MAX_BINS_AT_RUN_TIME:
        message = f"with a range that is not constant, float32 is exact for only {_MAX_BINS_AT_RUN_TIME:,} bins"
        raise Refusal(message, f"pin {limits.name!r} with --set")
    else:
        places = _bins_at_run_time(b, b.cast(x, "FLOAT32"), b.cast(limits, "FLOAT32"), count)
    return b.cast(counts(b, places, count), node["dtype"])


def _edges(limits: Array, bins: int) -> Array:
    """The least value of the type in each bin but the first, by bisection."""
    low, high = limits.astype(np.float64)
    below, above = (np.full(bins - 1, end) for end in limits)
    while True:
        if limits.dtype.kind == "f":
            middle = (below.astype(np.float64) / 2 + above.astype(np.float64) / 2).astype(limits.dtype)
        else:
            middle = (below >> 1) + (above >> 1) + (below & above & 1)
        if ((middle == below) | (middle == above)).all():
            return above
        is_in = (middle.astype(np.float64) - low) / (high / bins - low / bins) >= np.arange(1, bins)
        below, above = np.where(is_in, below, middle), np.where(is_in, middle, above)


def _bins_at_run_time(b: Builder, x: Value, limits: Value, count: Size) -> Value:
    """The nearest edge, and then which side of it: the sign of bins * x - (bins - edge) * low - edge * high."""
    low, high = (b.element(limits, at) for at in (0, 1))
    x, bins = b.clip(x, low, high), b.cast(b.int32(count), "FLOAT32")
    edge = b.op("ROUND", b.mul(b.div(b.sub(x, low), b.sub(high, low)), bins))
    sides = []
    for value, start, stop in zip(*(_halves(b, side) for side in (x, low, high)), strict=True):
        sides.append(b.sub(b.sub(b.mul(value, bins), b.mul(start, b.sub(bins, edge))), b.mul(stop, edge)))
    return _bin_beside(b, b.int32(edge), b.add(*sides), count)


def _bins_of_integers(b: Builder, x: Value, limits: Value, count: Size) -> Value:
    """Likewise. The products may wrap round, but their difference is small and so exact."""
    low, high = (b.element(limits, at) for at in (0, 1))
    offset, span, bins = b.sub(b.clip(x, low, high), low), b.sub(high, low), b.int32(count)
    signed = [b.cast(value, "FLOAT32") for value in (offset, span)]
    share = b.div(*(b.select(b.less(value, 0), b.add(value, 2.0**64), value) for value in signed))
    edge = b.int32(b.op("ROUND", b.mul(share, b.cast(bins, "FLOAT32"))))
    side = b.sub(b.mul(offset, b.cast(bins, "INT64")), b.mul(span, b.cast(edge, "INT64")))
    return _bin_beside(b, edge, side, count)


def _bin_beside(b: Builder, edge: Value, side: Value, count: Size) -> Value:
    """The bin below the edge where `side` is negative, and else the one above it."""
    return b.clip(b.sub(edge, b.int32(b.less(side, 0))), 0, b.sub(count, 1))


def _halves(b: Builder, x: Value) -> tuple[Value, Value]:
    """Their products with small integers are exact."""
    spread = b.mul(x, _SPLITTER)
    upper = b.sub(spread, b.sub(spread, x))
    return upper, b.sub(x, upper)
