"""Derive slots, types, defaults and enum values from the generated bindings of circle and TFLite.

A field is `[name, slot, type, default, enum]`. A type is a `struct` code, `string`, `table:Name` or
`union:Name`, in brackets for a vector.
"""

import importlib
import inspect
import pkgutil
import re
import struct
from typing import Any

from schemas import table_file

STRUCT_CODES = {
    "Bool": "?", "Int8": "b", "Uint8": "B", "Int16": "h", "Uint16": "H", "Int32": "i", "Uint32": "I",
    "Int64": "q", "Uint64": "Q", "Float32": "f", "Float64": "d",
}  # fmt: skip

# The bindings hold an enum field as a plain integer. These say which enum it is.
TENSOR_TYPE_FIELDS = "type quantized_bias_type in_data_type out_data_type output_type out_type idx_out_type"
ENUM_OF_FIELD = {
    **dict.fromkeys([*TENSOR_TYPE_FIELDS.split(), "key_dtype", "value_dtype"], "TensorType"),
    "fused_activation_function": "ActivationFunctionType",
    "builtin_code": "BuiltinOperator",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "combiner": "CombinerType",
    "custom_options_format": "CustomOptionsFormat",
    "composite_attributes_format": "CustomOptionsFormat",
    "compression_type": "CompressionType",
    "comparison_direction": "StablehloComparisonDirection",
    "compare_type": "StablehloComparisonType",
    "precision_config": "StablehloPrecisionConfig",
    "algorithm": "RngAlgorithm",
    "reduce_function": "ReduceWindowFunction",
    "DimensionMetadata.format": "DimensionType",
    "LSHProjectionOptions.type": "LSHProjectionType",
    "MirrorPadOptions.mode": "MirrorPadMode",
    "RoPEOptions.mode": "RoPEMode",
}
UNION_OF_FIELD = {
    "builtin_options": "BuiltinOptions",
    "builtin_options_2": "BuiltinOptions2",
    "details": "QuantizationDetails",
    "array_segments": "SparseIndexVector",
    "array_indices": "SparseIndexVector",
}
# One spelling per field in both formats: circle's.
RENAMED = {
    "adj_x": "adjoint_lhs",
    "adj_y": "adjoint_rhs",
    "builtin_options2": "builtin_options_2",
}
# The bindings leave deprecated slots out, but old files use them.
DEPRECATED_IN_BOTH: dict[str, list[list[Any]]] = {
    "ResizeBilinearOptions": [["new_height", 0, "i", 0, None], ["new_width", 1, "i", 0, None]],
    "SignatureDef": [["deprecated_tag", 3, "string", None, None]],
}
DEPRECATED: dict[str, dict[str, list[list[Any]]]] = {
    "tflite": DEPRECATED_IN_BOTH,
    "circle": {**DEPRECATED_IN_BOTH, "SubGraph": [["deprecated_data_format", 5, "b", 0, None]]},
}


def generated_classes(format_name: str) -> dict[str, type]:
    if format_name == "tflite":
        modules = [importlib.import_module("ai_edge_litert.schema_py_generated")]
    else:
        package = importlib.import_module("circle_schema.v0_10.circle")
        names = [module.name for module in pkgutil.iter_modules(package.__path__)]
        modules = [importlib.import_module(f"{package.__name__}.{name}") for name in names]
    return {name: item for module in modules for name, item in vars(module).items() if inspect.isclass(item)}


def describe_field(table: str, accessor: Any, default: Any, classes: dict[str, type]) -> list[Any]:
    name = re.sub(r"(?<!^)([A-Z])", r"_\1", accessor.__name__).lower()
    name = RENAMED.get(name, name)
    source = inspect.getsource(accessor)
    slot = (int(re.findall(r"Offset\((\d+)\)", source)[0]) - 4) // 2
    if name in UNION_OF_FIELD:
        return [name, slot, f"union:{UNION_OF_FIELD[name]}", None, None]
    if "_tab.String(" in source:
        kind = "string"
    elif child := re.search(r"obj = (\w+)\(\)", source):
        kind = f"table:{child[1]}"
    else:
        kind = STRUCT_CODES[re.findall(r"Get\(flatbuffers.number_types.(\w+)Flags", source)[0]]
    enum = ENUM_OF_FIELD.get(f"{table}.{name}") or ENUM_OF_FIELD.get(name)
    if "_tab.Vector(" in source:
        return [name, slot, f"[{kind}]", None, enum if name != "padding" else None]
    if enum:
        default = next(member for member, number in members(classes[enum]).items() if number == default)
    elif kind in ("b", "B") and name != "deprecated_builtin_code":
        raise ValueError(f"{table}.{name} looks like an enum: add it to ENUM_OF_FIELD")
    if kind == "f":
        default = struct.unpack("f", struct.pack("f", default))[0]
    return [name, slot, kind, default, enum]


def members(enum: type) -> dict[str, int]:
    return {name: number for name, number in vars(enum).items() if not name.startswith("_")}


def derive(format_name: str) -> dict[str, dict[str, Any]]:
    classes = generated_classes(format_name)
    tables, enums = {}, {}
    for name, item in classes.items():
        if f"{name}T" in classes:
            defaults = vars(classes[f"{name}T"]())
            # A union's tag is implied: it is the slot before the union's own.
            fields = [
                describe_field(name, getattr(item, field[0].upper() + field[1:]), default, classes)
                for field, default in defaults.items()
                if not (field.endswith("Type") and field.removesuffix("Type") in defaults)
            ]
            tables[name] = sorted(fields + DEPRECATED[format_name].get(name, []), key=lambda field: field[1])
        elif not hasattr(item, "InitFromBuf"):
            enums[name] = members(item)
    return {"tables": tables, "enums": enums}


if __name__ == "__main__":
    for format_name in ("circle", "tflite"):
        table_file.write(format_name, derive(format_name))
