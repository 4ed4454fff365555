"""The import sections of a cfg file for ONE's onecc, read as onecc reads them."""

from __future__ import annotations

import configparser
from collections.abc import Callable
from typing import Any

import click

import converter
from converter.cli.options import parse_names, parse_shapes
from converter.cli.settings_file import near_miss, read_text, wrong

_TENSORFLOW, _TFLITE = _SECTIONS = ("one-import-tf", "one-import-tflite")
_PATH_KEYS = {"input_path": "source", "output_path": "dest"}
_GRAPH_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "input_arrays": ("inputs", parse_names),
    "output_arrays": ("outputs", parse_names),
    "input_shapes": ("input_shapes", parse_shapes),
}
# These choose among ONE's routes, and we have only one.
_NEEDLESS_KEYS = {"model_format", "converter_version", "experimental_disable_batchmatmul_unfold", "verbose"}


def read_one_config(path: str, section: str | None) -> tuple[dict[str, Any], list[converter.Finding]]:
    """The settings, by the names of `convert`'s parameters, and warnings about keys that have no effect."""
    parser = configparser.ConfigParser(inline_comment_prefixes=("#", ";"))
    parser.optionxform = str  # type: ignore[method-assign,assignment]
    try:
        parser.read_string(read_text(path), path)
        section = _choose_section(parser, path, section)
        entries = {key: text.strip() for key, text in parser[section].items() if text.strip()}
    except (configparser.Error, ValueError) as error:
        raise wrong(path, " ".join(str(error).split())) from None
    settings: dict[str, Any] = {}
    warnings = []
    for key, text in entries.items():
        if "=" in text.partition("\n")[2]:
            raise wrong(path, f"the line after {key} is indented, which makes it a part of that value", "unindent it")
        if key in _PATH_KEYS:
            settings[_PATH_KEYS[key]] = text
        elif key in _GRAPH_KEYS and section != _TFLITE:
            name, parse = _GRAPH_KEYS[key]
            try:
                settings[name] = parse(text)
            except click.BadParameter as error:
                raise wrong(path, f"{key}: {error.message}") from None
        elif key not in _NEEDLESS_KEYS and key not in parser.defaults():
            if key not in _GRAPH_KEYS and (remedy := near_miss(key, [*_PATH_KEYS, *_GRAPH_KEYS])):
                raise wrong(path, f"[{section}] has no key {key!r}", remedy)
            warnings.append(converter.Finding("config", f"{path!r}: {key} has no effect in [{section}]", "warning"))
    return settings, warnings


def _choose_section(parser: configparser.ConfigParser, path: str, section: str | None) -> str:
    if section is not None:
        if not parser.has_section(section):
            raise wrong(path, f"there is no section [{section}]", near_miss(section, parser.sections()))
        if section.startswith("one") and not section.startswith(_TENSORFLOW):
            raise wrong(path, f"[{section}] is a step that circleconv does not do", "run it with onecc")
        return section
    present = [name for name in _SECTIONS if parser.has_section(name)]
    if not present:
        raise wrong(path, f"there is no section [{_TENSORFLOW}] or [{_TFLITE}]")
    switches = "onecc" if parser.has_section("onecc") else "one-build"
    chosen = present if len(present) == 1 else [n for n in present if parser.getboolean(switches, n, fallback=False)]
    if len(chosen) != 1:
        raise wrong(path, f"it has both [{_TENSORFLOW}] and [{_TFLITE}]", "choose one with -S, or in [onecc]")
    return chosen[0]
