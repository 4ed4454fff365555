"""Run a TensorFlow function, convert its graph, and compare the result on real runtimes."""

import io
import os
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

import converter
from tests.support.runtimes import HAS_ONERT, RuntimeFailure, run_model

tf1 = tf.compat.v1


def floats(*shape, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=10, seed=0, dtype=np.int32):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape), dtype)


def bools(*shape, seed=0):
    return np.asarray(ints(*shape, seed=seed) > 0)


@contextmanager
def control_flow(version):
    (tf1.enable_control_flow_v2 if version == 2 else tf1.disable_control_flow_v2)()
    try:
        yield
    finally:
        tf1.enable_control_flow_v2()


class Program:
    """`function` on placeholders `in0`, `in1` ..., with results `out0`, `out1` ..."""

    def __init__(self, function, examples, shapes=None, version=2):
        examples = [np.asarray(example) for example in examples]
        shapes = shapes or [example.shape for example in examples]
        with tf.Graph().as_default() as graph, control_flow(version):
            dtypes = [tf.as_dtype(example.dtype) for example in examples]
            given = [tf1.placeholder(*pair, f"in{at}") for at, pair in enumerate(zip(dtypes, shapes, strict=True))]
            results = [tf.identity(item, f"out{at}") for at, item in enumerate(tf.nest.flatten(function(*given)))]
        self.inputs = [tensor.op.name for tensor in given]
        self.outputs = [tensor.op.name for tensor in results]
        self.graph_def = graph.as_graph_def()

    def expected(self, feeds):
        # Grappler's rewrites are TensorFlow's opinion of the graph, not the graph.
        config = tf1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default(), tf1.Session(config=config) as session:
            tf.import_graph_def(self.graph_def, name="")
            fetches, names = ([f"{name}:0" for name in side] for side in (self.outputs, self.inputs))
            return [session.run(fetches, dict(zip(names, feed, strict=True))) for feed in feeds]

    def convert(self, **options):
        return to_circle(self.graph_def.SerializeToString(), inputs=self.inputs, outputs=self.outputs, **options)

    def check(self, *feeds, expected=None, tolerance=1e-5, needs_onert=False, **options):
        """Compare on LiteRT, and on onert if it has the kernels. Returns the converted model."""
        model = self.convert(**options)
        compare_on_runtimes(model, feeds, expected or self.expected(feeds), tolerance, needs_onert)
        return converter.load(model)


def to_circle(source, **options):
    result = io.BytesIO()
    converter.convert(source, result, **options)
    return result.getvalue()


def errors(model, **options):
    return [
        str(finding) for finding in converter.validate(converter.load(model), **options) if finding.severity == "error"
    ]


def compare_on_runtimes(model, feeds, expected, tolerance=1e-5, needs_onert=False):
    assert errors(model) == []
    assert_same(run_model("litert", model, *feeds), expected, tolerance, "litert")
    if needs_onert:
        assert errors(model, target="onert") == []
    # onert's Python binding passes no other types.
    can_bind = all(np.asarray(x).dtype.name in ("float32", "int32", "int64", "bool") for x in (*feeds[0], *expected[0]))
    if HAS_ONERT and can_bind and not errors(model, target="onert"):
        # onert takes no input that has no elements.
        runs = [pair for pair in zip(feeds, expected, strict=True) if all(np.size(value) for value in pair[0])]
        try:
            assert_same(
                run_model("onert", model, *(feed for feed, _ in runs)), [want for _, want in runs], tolerance, "onert"
            )
        except RuntimeFailure as failure:
            # onert stops on some shapes that are known only at run time, and after a loop of no iterations
            # (docs/control-flow.md). It may never give a wrong value.
            if needs_onert or not (has_run_time_shapes(model) or "It was already allocated" in str(failure)):
                raise
    # A program built on ONE's luci, which exits 0 if luci accepts a file. Optional, as it is in no package.
    # With assertions on, it stops at many unknown dims that a release build takes.
    is_static = all(-1 not in (value.shape or ()) for graph in converter.load(model).graphs for value in graph.values)
    if (luci := os.environ.get("LUCI_CHECK")) and is_static and not errors(model, target="luci"):
        with tempfile.NamedTemporaryFile(suffix=".circle") as file:
            file.write(model)
            file.flush()
            done = subprocess.run([luci, file.name], capture_output=True, text=True)
        assert done.returncode == 0, f"luci: {(done.stdout + done.stderr)[:400]}"


def has_run_time_shapes(model):
    graphs = converter.load(model).graphs
    is_open = any(value.shape is None or -1 in value.shape for graph in graphs for value in graph.values)
    is_shaped_by_data = any(node.op in ("RANGE", "FILL", "SHAPE") for graph in graphs for node in graph.nodes)
    return is_open and (is_shaped_by_data or len(graphs) > 1)


def assert_same(runs, expected, tolerance, where):
    for found, wanted in zip(runs, expected, strict=True):
        for index, (got, want) in enumerate(zip(found, map(np.asarray, wanted), strict=True)):
            label = f"{where}, output {index}"
            if want.dtype.kind in "OS":
                assert (got.shape, got.tolist()) == (want.shape, want.tolist()), label
                continue
            assert (got.dtype, got.shape) == (want.dtype, want.shape), label
            if want.dtype.kind in "fc":
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=label)
            else:
                np.testing.assert_array_equal(got, want, err_msg=label)


def check(function, *inputs, version=2, **options):
    return Program(function, inputs, version=version).check(inputs, **options)


def op_counts(module):
    return Counter(node.op for graph in module.all_graphs() for node in graph.nodes)


def refusal(function, *inputs, shapes=None, version=2, **options):
    """The text of the error with which the conversion is refused."""
    try:
        Program(function, inputs, shapes, version).convert(**options)
    except converter.ConverterError as error:
        return str(error)
    raise AssertionError("it was converted")
