import numpy as np
import pytest

from tests.support.differential import Program, op_counts
from tests.support.op_cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_static_shapes(name):
    function, inputs, _, tolerance = CASES[name]
    Program(function, inputs).check(inputs, tolerance=tolerance)


@pytest.mark.parametrize("name", [name for name, (_, _, batch, _) in CASES.items() if batch])
def test_unknown_batch(name):
    function, inputs, batch, tolerance = CASES[name]
    shapes = [(None, *np.shape(x)[1:]) if at in batch else np.shape(x) for at, x in enumerate(inputs)]
    larger = [np.concatenate([x, x[-1:]]) if at in batch else x for at, x in enumerate(inputs)]
    Program(function, inputs, shapes).check(inputs, larger, tolerance=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_constant_inputs(name):
    """Whatever is folded must give the values that TensorFlow computes."""
    function, inputs, _, tolerance = CASES[name]
    program = Program(function, inputs)
    pinned = dict(zip(program.inputs, inputs, strict=True))
    expected, program.inputs = program.expected([inputs]), None
    module = program.check([], expected=expected, tolerance=tolerance, values=pinned)
    assert module.main.inputs == []
    assert "CUSTOM" not in op_counts(module)
