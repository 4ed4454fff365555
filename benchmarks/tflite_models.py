"""TFLite files and recipes to measure with. Each function writes `path` in the format of its suffix."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

import converter
from converter import Graph, Module, Node, Value

_LAYERS = 64


def _tensor(name: str, *shape: int, dtype: str = "FLOAT32") -> Value:
    return Value(name, dtype, shape)


def _save(path: str, first: Value, nodes: list[Node]) -> None:
    converter.save(Module([Graph("main", [first], nodes[-1].outputs, nodes)]), path)


def chain(path: str, count: int, seed: int = 0) -> None:
    """Each op has a result and a constant of its own."""
    random = np.random.default_rng(seed)
    kinds: list[tuple[str, dict[str, Any], tuple[int, ...]]] = [
        ("ADD", {"fused_activation_function": "RELU"}, (8,)),
        ("MUL", {}, (1, 8)),
        ("FULLY_CONNECTED", {"fused_activation_function": "RELU6"}, (8, 8)),
        ("MAXIMUM", {}, ()),
    ]
    first = last = _tensor("input", 1, 8)
    nodes = []
    for index in range(count):
        op, options, shape = kinds[(index + seed) % len(kinds)]
        weight = Value.constant(f"model/layer_{index}/weight", np.asarray(random.random(shape), np.float32))
        result = _tensor(f"model/layer_{index}/{op}", 1, 8)
        nodes.append(Node(op, [last, weight, None] if op == "FULLY_CONNECTED" else [last, weight], [result], options))
        last = result
    _save(path, first, nodes)


def weights(path: str, mebibytes: int) -> None:
    """The same ops at any size."""
    array = np.random.default_rng(0).random(mebibytes * (1 << 20) // 4 // _LAYERS, np.float32)
    values = [_tensor(f"sum_{index}", array.size) for index in range(_LAYERS + 1)]
    constants = [Value.constant(f"weight_{index}", array) for index in range(_LAYERS)]
    _save(path, values[0], [Node("ADD", [values[at], constants[at]], [values[at + 1]]) for at in range(_LAYERS)])


def subgraphs(path: str, count: int) -> None:
    """WHILE loops in a row, each with a cond and a body of its own."""

    def step(name: str, op: str, number: int, dtype: str) -> Graph:
        counter, result = _tensor("i", dtype="INT32"), _tensor("result", dtype=dtype)
        node = Node(op, [counter, Value.constant("number", np.array(number, np.int32))], [result])
        return Graph(name, [counter], [result], [node])

    values = [_tensor(f"i_{index}", dtype="INT32") for index in range(count // 2 + 1)]
    nodes = []
    for at in range(count // 2):
        graphs = {"cond": step(f"cond_{at}", "LESS", at, "BOOL"), "body": step(f"body_{at}", "ADD", 1, "INT32")}
        nodes.append(Node("WHILE", [values[at]], [values[at + 1]], subgraphs=graphs))
    _save(path, values[0], nodes)


def small_models(path: str, count: int) -> None:
    """A folder of models of one to three ops, like ONE's test models."""
    os.makedirs(path, exist_ok=True)
    for index in range(count):
        chain(os.path.join(path, f"model_{index}.tflite"), 1 + index % 3, seed=index)


def gaussian_recipe(path: str, count: int) -> None:
    tensor = f"type: FLOAT32 shape {{ dim: {count} }}"
    with open(path, "w") as file:
        file.write(f"""
            operand {{ name: "x" {tensor} }}
            operand {{ name: "w" {tensor} filler {{ tag: "gaussian" arg: "0.0" arg: "1.0" }} }}
            operand {{ name: "y" {tensor} }}
            operation {{ type: "Add" input: "x" input: "w" output: "y" add_options {{ activation: NONE }} }}
            input: "x" output: "y"
        """)


def converted(path: str, source: str) -> None:
    converter.convert(source, path)
