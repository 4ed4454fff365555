"""The on-disk form of a table: JSON with one entry per line, so that a schema update diffs well."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent / "converter" / "formats" / "tables"


def render(sections: dict[str, dict[str, Any]]) -> str:
    def section(entries: dict[str, Any]) -> str:
        return ",\n".join(f'"{name}":{json.dumps(entries[name], separators=(",", ":"))}' for name in sorted(entries))

    return "{" + ",\n".join(f'"{name}":{{\n{section(entries)}\n}}' for name, entries in sections.items()) + "}\n"


def write(name: str, sections: dict[str, dict[str, Any]]) -> None:
    (FOLDER / f"{name}.json").write_text(render(sections))
