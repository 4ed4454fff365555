"""What cfg files and manifests have in common."""

from __future__ import annotations

from collections.abc import Iterable

import converter


def wrong(path: str, message: str, remedy: str = "") -> converter.ConverterError:
    return converter.OptionError.of("config", f"{path!r}: {message}", remedy)


def read_text(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise converter.FileError.of("file", f"cannot read {path!r}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise wrong(path, "this is not UTF-8 text", "save it as UTF-8") from None


def near_miss(key: str, known: Iterable[str]) -> str:
    """A 'did you mean' for a misspelt key, or an empty string."""
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), list(known), 1, 0.75)
    return f"did you mean {close[0]!r}?" if close else ""
