"""Which limits a conversion removes, and which of those it may not leave."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from converter.targets import LITERT, LUCI, ONERT
from converter.targets.limit import MAY_BE_WRONG, MAY_STOP, STOPS, WRONG, Hit, Limit, Target

# NPU back ends have these as one op, so a default conversion keeps them although onert lacks them.
_KEPT_FOR_NPUS = frozenset(
    """
    CUMSUM CUSTOM HARD_SWISH L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 PRELU
    RESIZE_NEAREST_NEIGHBOR SEGMENT_SUM SPARSE_TO_DENSE TRANSPOSE_CONV UNIQUE WHERE
    """.split()  # noqa: SIM905
)


class Policy(NamedTuple):
    targets: tuple[Target, ...]
    # The user named the targets, so the model must run in them.
    is_strict: bool = False

    @classmethod
    def of(cls, format_name: str, named: tuple[Target, ...] = (), exact: bool = False) -> Policy:
        if named:
            return cls((LITERT, *named), is_strict=True)
        return cls((LITERT, LUCI, ONERT) if format_name == "circle" and not exact else (LITERT,))

    def forbids(self, limit: Limit) -> bool:
        """Whether a model that still hits the limit is refused."""
        return limit.effect == WRONG or (limit.effect == STOPS and (self.is_strict or limit.target == LITERT.name))

    def wants_removed(self, hit: Hit) -> bool:
        limit, node = hit.limit, hit.node
        if self.is_strict or self.forbids(limit):
            return True
        if limit.is_on_request:
            return False
        if limit.effect == MAY_BE_WRONG or (limit.target == LUCI.name and limit.effect != MAY_STOP):
            return True
        # A file's own ops stay where onert merely stops on them. What we build ourselves should run.
        if node is None or node.origin is None or (limit.cause == "op" and node.op in _KEPT_FOR_NPUS):
            return False
        return not any(value and value.is_quantized for value in (*node.inputs, *node.outputs))


class Outcome(NamedTuple):
    # What the model still hits.
    hits: list[Hit]
    # Why an expansion could not remove a hit, where it said.
    obstacles: Mapping[Hit, str]
    # For each limit and what its hits became, the places in the source.
    rewrites: Mapping[tuple[Limit, str], list[str]]
