"""Tell an input's format from its content."""

from __future__ import annotations

import re

from converter.errors import InvalidModelError
from converter.formats.schema import IDENTIFIERS
from converter.formats.source import Source

_HEAD = 1 << 20
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_FIRST_WORD = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*\n)*(\w+)\s*([:{<])\s*(\d?)"

_TEXT_FORMATS = {
    **dict.fromkeys(("node", "library", "versions", "debug_info"), "pbtxt"),
    **dict.fromkeys(("meta_info_def", "graph_def"), "metagraph_text"),
    **dict.fromkeys(("saved_model_schema_version", "meta_graphs"), "saved_model_text"),
    **dict.fromkeys(("operand", "operation", "graph", "input", "output", "name"), "recipe"),
    **dict.fromkeys(("signature_def", "ext_offset"), "recipe"),
}

_CHECKPOINT = "a TensorFlow checkpoint, which holds weights but no graph"
_FREEZE = "restore it into its graph, freeze that, and convert the frozen GraphDef"


def sniff(source: Source) -> str:
    """One of circle, tflite, pb, pbtxt, metagraph, metagraph_text, saved_model, saved_model_text, keras, recipe."""
    head = source.read(0, 8)
    for name, identifier in IDENTIFIERS.items():
        if head[4:] == identifier:
            return name
    head = source.read(0, _HEAD)
    if known := _text_format(head) or _binary_format(source, head):
        return known
    what, remedy = _foreign(source, head)
    raise InvalidModelError.of("format", f"{source.path or 'the input'!r} is {what}", remedy)


def _text_format(head: bytes) -> str | None:
    word = re.match(_FIRST_WORD, head)
    if not word:
        return None
    if word[1] == b"version":  # Both GraphDefs and recipes may start with it.
        return "pbtxt" if re.search(rb"(?m)^[^#\n]*\bnode\s*:?\s*[{<]", head) else "recipe"
    return _TEXT_FORMATS.get(word[1].decode())


def _binary_format(source: Source, head: bytes) -> str | None:
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        return "keras"
    if head.startswith(b"PK\3\4"):
        return "keras" if b"model.weights.h5" in source.read(max(source.size - 4096, 0)) else None
    if re.match(rb"\x08\x01\x12[\x80-\xff]{0,4}[\x00-\x7f][\x0a\x12]", head) and not _is_onnx(source):
        return "saved_model"
    if re.match(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f][\x0a\x12\x22\x2a]", head):
        return "metagraph" if _starts_with_meta_info(head) else "pb"
    # A function library or the version record may come before the nodes.
    if head[:1] in (b"\x12", b"\x22") and re.match(rb"(?s).[\x80-\xff]{0,4}[\x00-\x7f]?[\x08\x0a\x10\x12]", head):
        return "pb"
    return None


def _starts_with_meta_info(head: bytes) -> bool:
    """A node begins with its name and then its op; a MetaGraph's first record has no such pair of plain texts."""
    start = re.match(rb"(?s)\x0a[\x80-\xff]{0,4}[\x00-\x7f](.)", head)
    return start is not None and start[1] != b"\x0a"


def _is_onnx(source: Source) -> bool:
    return source.path.lower().endswith(".onnx")


def _foreign(source: Source, head: bytes) -> tuple[str, str]:
    """What a file that we do not read is, and what to do about it."""
    if not head.strip():
        return "empty", ""
    if head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the model itself", "run `git lfs pull`"
    if head.startswith(b"PK"):
        return "a zip archive", "unpack it and give the model inside"
    if head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")) or head[257:262] == b"ustar":
        return "a compressed file or tar archive", "unpack it and give the model inside"
    if head.startswith(_UTF16_MARKS):
        return "UTF-16 text", "save it as UTF-8"
    if _is_onnx(source) or re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", head):
        return "an ONNX model", "export it as TFLite or as a frozen TensorFlow graph"
    is_index = source.read(max(source.size - 8, 0)) == b"\x57\xfb\x80\x8b\x24\x75\x47\xdb"
    if is_index or head.startswith(b"model_checkpoint_path") or re.search(r"\.data-\d+-of-\d+$", source.path):
        return _CHECKPOINT, _FREEZE
    if re.match(rb"(?i)\s*<(!doctype|html)", head):
        return "a web page, not a model", "download the raw file"
    if word := re.match(_FIRST_WORD, head):
        line = head.count(b"\n", 0, word.start(1)) + 1
        return f"neither a pbtxt nor a recipe: line {line} starts with {word[1].decode()!r:.40}", ""
    return "not a TFLite file, a circle file, a GraphDef or a recipe", ""
