import numpy as np
import pytest

from converter.ir import Value
from converter.runtimes.comparison import Tolerance, compare

NAN, INF = float("nan"), float("inf")
PLAIN = Value("y", "FLOAT32", (-1,))
DEFAULT = Tolerance(None, None, 0)


def problem(expected, found, dtype="float32", tolerance=DEFAULT, value=PLAIN):
    return compare("y", value, value, [(np.array(expected, dtype), np.array(found, dtype))], tolerance).problem


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        ([1, 1000], [1.00001, 1000.01]),
        ([NAN, INF, -INF, 1], [NAN, INF, -INF, 1]),
        ([1e-9, 0.5], [-1e-8, 0.5]),
        ([0, 0], [0, 1e-8]),
        (2.0, 2.0),
    ],
)
def test_rounding_matches(expected, found):
    assert not problem(expected, found)


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        ([1, 2], [1, 2.01]),
        ([1, 2], [1, NAN]),
        ([1, NAN], [1, 2]),
        ([1, INF], [1, -INF]),
        ([1, INF], [1, 3e38]),
        ([1e-7, 2e-7], [2e-7, 1e-7]),
        ([-1e30, -1e30, -1e30, 1, 2], [-1e30, -1e30, -1e30, 2, 1]),
        (2.0, 3.0),
    ],
)
def test_a_difference_is_never_hidden(expected, found):
    assert "differ" in problem(expected, found)


def test_shapes_and_types_must_be_equal():
    assert problem([1], [[1]]) == "expected float32[1], found float32[1,1]"
    assert compare("y", PLAIN, PLAIN, [(np.ones(1, "int64"), np.ones(1, "int32"))], DEFAULT).problem
    assert not compare("y", PLAIN, PLAIN, [(np.ones(1, "float64"), np.ones(1, "float32"))], DEFAULT).problem


def test_integers_flags_and_strings_are_exact():
    assert problem([2**62], [2**62 + 1], "int64", Tolerance(1, 1, 1))
    assert problem(True, False, "bool") and problem(b"a", b"b", object) and not problem([b"a"], [b"a"], object)


def test_nothing_compared_is_no_match():
    assert "nothing was compared" in problem([], []) and "nothing was compared" in problem([NAN], [NAN])
    assert not problem([], [], value=Value("y", "FLOAT32", (0,)))


def test_one_step_is_allowed_only_between_runtimes():
    value = Value("y", "INT8", (2,), quantization={"scale": [0.1, 10], "zero_point": [0, 3]})
    assert problem([5, 5], [6, 5], "int8", value=value)
    assert not problem([5, 5], [6, 4], "int8", Tolerance(None, None, 1), value)
    assert problem([5, 5], [7, 5], "int8", Tolerance(None, None, 1), value)


def test_given_tolerances_replace_the_defaults():
    assert not problem([1], [1.2], tolerance=Tolerance(0, 0.3, 0)) and problem(
        [1], [1.00001], tolerance=Tolerance(0, 0, 0)
    )
