"""Ten times the model must cost at most twelve times the time and memory, in every command."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import case
from benchmarks.measuring import CIRCLECONV, Bench, Row

_MOST = 12
# `{}` is the model, and `{out}` the folder to write to.
CONVERT = "convert {} -o {out}/model.circle"
_ON_GRAPHS = [CONVERT, "check {}", "dump {}", "dump {} --summary"]
_ON_FILES = [*_ON_GRAPHS, "dump {} --raw", "dump {} --format json", "dump {} --format dot", "inspect --operators {}"]
_ON_FILES += ["batch {} --out-dir {out}", "run {}", "verify {} {} --runs 1"]
_TO_RECIPE = "convert {} -o {out}/model.recipe"
_BUILD = "build {} -o {out}/model.circle"


def scale(bench: Bench, what: str, maker: str, suffix: str, size: int, commands: list[str]) -> Row:
    """One row, with the worst of the commands on `maker`'s models of `size` and of ten times that."""
    stem = maker.partition(".")[2]
    models = bench.several_models(maker, {f"{stem}-{count}.{suffix}": [count] for count in (size, 10 * size)})
    costs = {}
    # The first run to fill much memory may pay seconds for it in a virtual machine, so even a slow one is repeated.
    runs, once_from = (4, 60) if stem == "weights" else (2, 2)
    for command in commands:
        name = " ".join(word for word in command.split() if "{" not in word and word not in ("-o", "--out-dir"))
        name = "convert to a recipe" if command == _TO_RECIPE else name
        filled = (_fill(command, model, bench.out) for model in models)
        costs[name] = bench.measure(*filled, runs=runs, once_from=once_from)
        print(f"{what}, {name}: {costs[name][0]} and {costs[name][1]}", file=sys.stderr)
    time, slowest = max((large.seconds / small.seconds, name) for name, (small, large) in costs.items())
    memory, largest = max((large.mebibytes / small.mebibytes, name) for name, (small, large) in costs.items())
    first, (small, large) = next(iter(costs.items()))
    result = f"time {time:.1f} times ({slowest}), memory {memory:.1f} times ({largest})"
    is_met = max(time, memory) <= _MOST
    return Row(f"{10 * size:,} {what}, {first}", large, f"a tenth: {small}", result, f"at most {_MOST}", is_met)


def _fill(command: str, model: Path, out: Path) -> list[str]:
    return [CIRCLECONV, *(word.replace("{}", str(model)).replace("{out}", str(out)) for word in command.split())]


@case
def scale_tflite_ops(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "TFLite ops", "tflite_models.chain", "tflite", 10_000, [*_ON_FILES, _TO_RECIPE])


@case
def scale_tflite_subgraphs(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "TFLite subgraphs", "tflite_models.subgraphs", "tflite", 1_000, [*_ON_FILES, _TO_RECIPE])


@case
def scale_tflite_weights(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "MiB of TFLite weights", "tflite_models.weights", "tflite", 100, _ON_FILES)


@case
def scale_recipe_ops(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "recipe ops", "tflite_models.chain", "recipe", 2_000, [_BUILD, "dump {}", "check {}"])


@case
def scale_recipe_subgraphs(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "recipe subgraphs", "tflite_models.subgraphs", "recipe", 200, [_BUILD])


@case
def scale_recipe_weights(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "MiB of weights", "tflite_models.weights", "tflite", 10, [_TO_RECIPE])
    yield scale(bench, "MiB of weights in a recipe", "tflite_models.weights", "recipe", 10, [_BUILD])


@case
def scale_graph_nodes(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "GraphDef nodes in a chain", "tensorflow_models.chain", "pb", 10_000, _ON_GRAPHS)


@case
def scale_pbtxt_nodes(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "pbtxt nodes in a chain", "tensorflow_models.chain", "pbtxt", 2_000, [CONVERT])


@case
def scale_graph_weights(bench: Bench) -> Iterator[Row]:
    yield scale(bench, "MiB of GraphDef weights", "tensorflow_models.weights", "pb", 40, _ON_GRAPHS)


@case
def scale_loops(bench: Bench) -> Iterator[Row]:
    for form in ("v1", "v2"):
        yield scale(bench, f"{form} loops in a row", f"tensorflow_models.loops_{form}", "pb", 100, _ON_GRAPHS)


@case
def scale_lists(bench: Bench) -> Iterator[Row]:
    for form in ("v1", "v2"):
        yield scale(bench, f"{form} loops with a list", f"tensorflow_models.lists_{form}", "pb", 30, _ON_GRAPHS)


@case
def scale_nesting(bench: Bench) -> Iterator[Row]:
    for form in ("v1", "v2"):
        yield scale(bench, f"nested {form} loops and conds", f"tensorflow_models.nest_{form}", "pb", 3, _ON_GRAPHS)
