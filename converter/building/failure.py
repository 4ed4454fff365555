"""What cannot be built is a value too.

A Failure stands in for a tensor and spreads to all that is computed from it. Only the ones that reach an output
are reported, so a dead branch needs no support, and one run finds every problem.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from converter.errors import Finding


class Refusal(Exception):
    """This op cannot be converted faithfully."""

    def __init__(self, message: str, remedy: str = "", code: str = "unsupported") -> None:
        super().__init__(message)
        self.message, self.remedy, self.code = message, remedy, code


class Failure:
    __slots__ = ("causes", "finding")

    def __init__(self, finding: Finding | None, causes: Sequence[Failure] = ()) -> None:
        self.finding, self.causes = finding, causes


def failures_among(items: Iterable[object]) -> list[Failure]:
    return [item for item in items if isinstance(item, Failure)]


def findings_behind(failures: Sequence[Failure]) -> list[Finding]:
    """Every distinct finding that the failures come from, those nearest the inputs first."""
    seen, pending = set(failures), list(failures)
    for failure in pending:
        for cause in failure.causes:
            if cause not in seen:
                seen.add(cause)
                pending.append(cause)
    return list(dict.fromkeys(failure.finding for failure in reversed(pending) if failure.finding))
