"""Write and read TFLite and circle files with their makers' generated bindings, and no code of ours."""

import importlib
import io

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite

import converter


class _Circle:
    """circle's bindings have a module for each table. This gives them one namespace, as TFLite's have."""

    def __getattr__(self, name):
        try:
            return getattr(importlib.import_module(f"circle_schema.v0_10.circle.{name.removesuffix('T')}"), name)
        except ModuleNotFoundError:
            raise AttributeError(name) from None


circle = _Circle()
BINDINGS = {"tflite": tflite, "circle": circle}
_RENAMED = {"adjointLhs": "adjX", "adjointRhs": "adjY"}


def members(enum):
    return {name: number for name, number in vars(enum).items() if not name.startswith("_")}


def make(table, **fields):
    record = table()
    for name, value in fields.items():
        assert hasattr(record, name), name
        setattr(record, name, value)
    return record


def opcode(number, b=tflite, **fields):
    return make(b.OperatorCodeT, deprecatedBuiltinCode=min(number, 127), builtinCode=number, **fields)


def buffer(content, b=tflite):
    return make(b.BufferT, data=np.frombuffer(content, np.uint8))


def add_model(b=tflite):
    """y = x + [1, 2], for tests to alter. Its tensors are x, w and y."""
    tensors = [make(b.TensorT, name=name, shape=[2], buffer=int(name == "w")) for name in "xwy"]
    add = make(b.OperatorT, inputs=[0, 1], outputs=[2])
    add.builtinOptionsType, add.builtinOptions = b.BuiltinOptions.AddOptions, b.AddOptionsT()
    main = make(b.SubGraphT, name="main", tensors=tensors, inputs=[0], outputs=[2], operators=[add])
    buffers = [b.BufferT(), buffer(np.float32([1, 2]).tobytes(), b)]
    return make(b.ModelT, version=3, operatorCodes=[opcode(0, b)], subgraphs=[main], buffers=buffers)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3" if isinstance(model, tflite.ModelT) else b"CIR0")
    return bytes(builder.Output())


def root(raw):
    return (tflite if raw[4:8] == b"TFL3" else circle).Model.GetRootAs(raw, 0)


def unpack(raw):
    return (tflite if raw[4:8] == b"TFL3" else circle).ModelT.InitFromObj(root(raw))


def plain(value):
    """Nested dicts and lists that compare equal across the two formats. Only what differs from a default is kept."""
    if isinstance(value, np.ndarray | list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return value.encode()
    if not hasattr(value, "__dict__"):
        return value
    defaults = vars(type(value)())
    fields = {_RENAMED.get(name, name): plain(item) for name, item in vars(value).items()
              if plain(item) != defaults[name] and name != "detailsType"}  # fmt: skip
    return {"table": type(value).__name__, **fields}


def weights(raw, tensor_index, subgraph=0):
    """A tensor's bytes, whether they are stored inline or by offset."""
    model = unpack(raw)
    stored = model.buffers[model.subgraphs[subgraph].tensors[tensor_index].buffer]
    return raw[stored.offset : stored.offset + stored.size] if stored.offset > 1 else bytes(stored.data)


def converted(model, format="circle", **options):
    """What `convert --exact` makes of a ModelT, or of bytes or a path."""
    output = io.BytesIO()
    source = pack(model) if hasattr(model, "Pack") else model
    converter.convert(source, output, format=format, **{"exact": True, **options})
    return output.getvalue()
