"""Models that are more than one file: which to read first, and which others belong to it."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from converter.errors import ConverterError, FileError
from converter.formats.checkpoint import locating
from converter.formats.sniff import CHECKPOINT, refusal, sniff
from converter.formats.source import Source

_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_GRAPH_MODEL_FILE = "model.json"
_SINGLE_FILES = (".tflite", ".circle", ".recipe")


def model_file(path: str) -> str:
    """The file to read for a path, which may be a model's folder, or a checkpoint that has its graph beside it."""
    if path.endswith(_SINGLE_FILES) and os.path.isfile(path):
        return path
    if os.path.isdir(path):
        return _in_folder(path)
    prefix = locating.prefix_of(path)
    if (prefix != path or not os.path.exists(path)) and os.path.isfile(f"{prefix}.index"):
        if os.path.isfile(f"{prefix}.meta") and (prefix == path or os.path.exists(path)):
            return f"{prefix}.meta"
        if prefix == path:
            raise refusal(path, *CHECKPOINT)
    return path


def is_saved_model(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in _SAVED_MODEL_FILES)


def is_graph_model(path: str) -> bool:
    """Whether a file is a TensorFlow.js graph model, among the other JSON files of a folder."""
    if not path.lower().endswith(".json") or not os.path.isfile(path):
        return False
    with suppress(ConverterError):
        return sniff(file := Source(path)) == "tfjs" and not re.search(
            rb'"(layers-model|class_name)"', file.read(0, 4096)
        )
    return False


def _in_folder(folder: str) -> str:
    for name in (*_SAVED_MODEL_FILES, _GRAPH_MODEL_FILE):
        if os.path.isfile(file := os.path.join(folder, name)):
            return file
    latest, graphs = locating.latest_in(folder), locating.named(folder, r"\.meta")
    if latest and os.path.isfile(f"{latest}.meta"):
        return f"{latest}.meta"
    if len(graphs) == 1:
        return graphs[0]
    if graphs:
        raise refusal(folder, f"a folder of {len(graphs)} checkpoints", f"name one, such as {graphs[-1]!r}")
    if latest or os.path.isfile(os.path.join(folder, "checkpoint")):
        raise refusal(folder, f"the folder of {CHECKPOINT[0]}", CHECKPOINT[1])
    remedy = "name a model in it, or convert them all with `circleconv batch`"
    raise refusal(folder, "a folder with no saved_model.pb, model.json or .meta file", remedy)


def checkpoint_for(path: str, is_saved_model: bool, given: str | os.PathLike[str] | None = None) -> str | None:
    """The prefix of the checkpoint for a graph's file. `given` is a prefix, one of its files, or its folder."""
    if given:
        given = os.fspath(given)
        prefix = locating.latest_in(given) if os.path.isdir(given) else locating.prefix_of(given)
        if not prefix or not locating.exists(prefix):
            remedy = "give what its files' names start with, such as model.ckpt-100"
            raise FileError.of("file", f"there is no checkpoint at {given!r}", remedy)
        return prefix
    if is_saved_model and os.path.isfile(path):
        return os.path.join(os.path.dirname(path), "variables", "variables")
    return locating.beside(path)


def companion_files(path: str, checkpoint: str | os.PathLike[str] | None = None) -> list[str]:
    """The files besides `path` that converting a TensorFlow model may read. This raises nothing."""
    files: list[str] = []
    if not checkpoint and path.endswith(_SINGLE_FILES):
        return files
    with suppress(ConverterError):
        files.append(file := model_file(path))
        if file.lower().endswith(".json") and os.path.isfile(file):
            from converter.formats.tfjs.reader import listed_shards

            files += listed_shards(Source(file))
        elif prefix := checkpoint_for(file, os.path.basename(file).startswith("saved_model."), checkpoint):
            files += locating.files_of(prefix)
    return [file for file in files if file != path]
