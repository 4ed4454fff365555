"""Findings, and the one family of errors that carries them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]


def printable(text: str) -> str:
    """Escape whatever could move a terminal's cursor or start a new line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class Finding(NamedTuple):
    """One thing that is wrong or odd. docs/findings.md lists the codes."""

    code: str
    message: str
    severity: Severity = "error"
    subgraph: str = ""
    node: str = ""
    remedy: str = ""

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.subgraph, self.node)))
        text = printable(f"{self.severity}[{self.code}]: {place + ': ' if place else ''}{self.message}")
        return f"{text}\n  remedy: {printable(self.remedy)}" if self.remedy else text


class ConverterError(Exception):
    """The base of every error that circleconv raises. `findings` says what is wrong."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = list(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

    @classmethod
    def of(cls, code: str, message: str, remedy: str = "") -> ConverterError:
        return cls([Finding(code, message, remedy=remedy)])


class FileError(ConverterError):
    """A file could not be read or written."""


class InvalidModelError(ConverterError):
    """The input is not a model, is damaged, or breaks a rule of its format."""


class UnsupportedError(ConverterError):
    """The model is sound, but cannot be converted faithfully."""


class OptionError(ConverterError):
    """An option does not fit the model, such as the name of a tensor that it does not have."""


def errors_among(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def suggestion(word: str, known: Iterable[str]) -> str:
    """A 'did you mean' for a misspelt name, or an empty string."""
    import difflib

    names = list(known)
    # The second test finds a node whose name scope was left out.
    close = [name for name in names if name.lower() == word.lower() or name.endswith(f"/{word}")][:3]
    close = close or difflib.get_close_matches(word, names, n=3)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else ""
