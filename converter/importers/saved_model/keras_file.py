"""Load a .keras or .h5 file without running code from it.

Keras's own safe mode has had many gaps, so Keras sees a file only once we have found that it names nothing but Keras's
own layers, and that its weights are all inside it.
"""

from __future__ import annotations

import io
import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras

from converter.errors import ConverterError, InvalidModelError, UnsupportedError
from converter.importers.saved_model.keras_2 import CUSTOM_OBJECTS, upgrade_layer

_CONFIG, _METADATA, _WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_EXPORT = "load it, call `model.export(folder)` and convert that SavedModel"
_PLAIN_DATA = {"__keras_tensor__", "__tensor__", "__numpy__", "__tuple__", "__slice__", "__ellipsis__", "__bytes__"}
_KERAS_2_NAMES = {"Policy", "TensorShape"}
_RUN_CODE = {"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
# A vocabulary may be the path of any file on this machine.
_READ_FILES = {"IndexLookup", "StringLookup", "IntegerLookup", "TextVectorization", "FeatureSpace"}


def load_keras_model(path: str, content: bytes | None) -> Any:
    file = io.BytesIO(Path(path).read_bytes() if content is None else content)
    is_archive = file.read(2) == b"PK"
    with tempfile.TemporaryDirectory() as folder:
        # Keras goes by the suffix, and a copy is sure to hold only what we checked.
        copy = Path(folder, "model.keras" if is_archive else "model.h5")
        (_copy_archive if is_archive else _copy_hdf5)(file, copy)
        try:
            return keras.saving.load_model(copy, CUSTOM_OBJECTS, compile=False, safe_mode=True)
        except (ValueError, TypeError) as error:
            # Keras puts the whole configuration before the cause.
            cause = str(error).rpartition("Exception encountered: ")[2].partition("Full object config")[0]
            message = f"Keras {keras.__version__} cannot load this model: {' '.join(cause.split()):.400}"
            raise UnsupportedError.of("freeze", message, f"with the Keras that wrote it, {_EXPORT}") from None


def _copy_archive(file: io.BytesIO, copy: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        if _WEIGHTS not in archive.namelist():
            raise _unsafe("weights in NumPy's format, which may hold pickles")
        version = json.loads(archive.read(_METADATA))["keras_version"]
        config, weights = _checked_config(archive.read(_CONFIG), version), archive.read(_WEIGHTS)
    with h5py.File(io.BytesIO(weights), "r") as store:
        _check_self_contained(store)
    with zipfile.ZipFile(copy, "w") as archive:
        archive.writestr(_CONFIG, config)
        archive.writestr(_WEIGHTS, weights)


def _copy_hdf5(file: io.BytesIO, copy: Path) -> None:
    with h5py.File(file, "r+") as store:
        if "model_config" not in store.attrs:
            remedy = "if it holds weights, load them into their model and save that with `model.save`"
            raise InvalidModelError.of("format", "this HDF5 file holds no Keras model", remedy)
        _check_self_contained(store)
        store.attrs["model_config"] = _checked_config(store.attrs["model_config"], store.attrs["keras_version"])
    copy.write_bytes(file.getbuffer())


def _unsafe(what: str) -> ConverterError:
    remedy = f"if you trust the file, {_EXPORT}"
    return UnsupportedError.of("keras-code", f"the Keras file is not loaded, since it has {what}", remedy)


def _checked_config(text: str | bytes, version: str | bytes) -> str:
    """Without the training set-up, which may name the author's own losses and is not needed."""
    classes = (_keras_classes() - _RUN_CODE) | _PLAIN_DATA | _KERAS_2_NAMES
    pending, objects = [json.loads(text)], []
    for item in pending:
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            if "class_name" in item:
                item.pop("compile_config", None)
                _check_object(item, classes)
                objects.append(item)
            pending += item.values()
    if int(version[:1]) < 3:
        for item in objects:
            if isinstance(item.get("config"), dict):
                upgrade_layer(item["class_name"], item["config"])
    return json.dumps(pending[0])


def _check_object(item: dict[str, Any], classes: set[str]) -> None:
    name, module = item["class_name"], item.get("module") or "keras"
    is_from_keras = module.partition(".")[0] == "keras"
    if name in ("Lambda", "__lambda__"):
        raise _unsafe("a Lambda layer or lambda function, which is Python code")
    if name in _READ_FILES:
        raise UnsupportedError.of("freeze", f"a {name} layer needs a lookup table, which cannot be frozen")
    if name == "function":
        function = str(item.get("config"))
        is_builtin = function in dir(keras.activations) and function not in ("get", "serialize", "deserialize")
        if not (is_builtin and function[0] != "_" and (is_from_keras or module == "builtins")):
            raise _unsafe(f"the function {function!r} of {module!r}, which is not one of Keras's activations")
    elif name not in classes or not is_from_keras:
        raise _unsafe(f"an object of class {name!r}, which needs code other than Keras's own layers")


def _keras_classes() -> set[str]:
    families = [
        keras.Operation,
        keras.Initializer,
        keras.Regularizer,
        keras.constraints.Constraint,
        keras.DTypePolicy,
    ]
    for family in families:
        families += family.__subclasses__()
    return {family.__name__ for family in families}


def _check_self_contained(store: Any) -> None:
    """HDF5 can point at other files, whose bytes would end up in the output as weights."""

    def points_outside(name: str, link: Any) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return name
        item = store[name]
        return name if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual) else None

    if name := store.visititems_links(points_outside):
        raise _unsafe(f"the weight {name!r}, which is a link to data elsewhere")
