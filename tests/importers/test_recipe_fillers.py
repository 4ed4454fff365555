import struct

import numpy as np
import pytest

import converter
from tests.support.bindings import converted, plain, unpack, weights


def recipe(dtype, shape, tag, *args, more="", name="w"):
    dims = " ".join(f"dim: {dim}" for dim in shape)
    filler = "".join(f'\narg: "{arg}"' for arg in args)
    return f'operand {{ name: "{name}" type: {dtype} shape {{ {dims} }} {more} filler {{ tag: "{tag}" {filler} }} }}\n'.encode()  # noqa: E501


def filled(*args, **kwargs):
    return weights(converted(recipe(*args, **kwargs)), 0)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (("FLOAT32", [4], "explicit", "0.1", "-2.5f", "1e-06", "-inf"), np.float32([0.1, -2.5, 1e-6, -np.inf])),
        (("FLOAT16", [2], "explicit", "0.1", "65504"), np.float16([0.1, 65504])),
        (("BFLOAT16", [2], "explicit", "1", "0.1"), np.uint16([0x3F80, 0x3DCD])),
        (("FLOAT64", [], "explicit", "0.1"), np.float64(0.1)),
        (("COMPLEX64", [2], "constant", "1", "-2"), np.complex64([1 - 2j] * 2)),
        (("INT64", [2], "explicit", "9007199254740993", "2.0"), np.int64([9007199254740993, 2])),
        (("INT32", [1], "explicit", "010"), np.int32([10])),
        (("INT16", [3], "explicit", "7"), np.int16([7, 0, 0])),
        (("UINT8", [2], "explicit", "1", "2", "3"), np.uint8([1, 2])),
        (("BOOL", [4], "explicit", "T", "false", "1", "f"), np.array([True, False, True, False])),
        (("INT4", [3], "explicit", "-8", "7", "-1"), b"\x78\x0f"),
        (("INT4", [3], "constant", "-2"), b"\xee\x0e"),
        (("INT4", [4], "constant", "1"), b"\x11\x11"),
        (("INT32", [2, 3], "constant", "-5"), np.full(6, -5, np.int32)),
        (("STRING", [3], "explicit", "ab", "\\000"), struct.pack("<5i", 3, 20, 22, 23, 23) + b"ab\0"),
        (("UINT8", [4], "base64", "AQ==", "AgME"), b"\1\2\3\4"),
    ],
)
def test_values(spec, expected):
    assert filled(*spec) == (expected if isinstance(expected, bytes) else expected.tobytes())


def test_a_long_explicit_filler():
    values = np.arange(10_000, dtype=np.int32)
    assert filled("INT32", [10_000], "explicit", *values) == values.tobytes()


@pytest.mark.parametrize(("args", "words"), [(["1"], "the rest are zero"), (["1"] * 3, "the rest are ignored")])
def test_a_wrong_number_of_values_is_a_warning(args, words):
    (finding,) = converter.load(recipe("INT32", [2], "explicit", *args)).findings
    assert finding.severity == "warning"
    assert words in finding.message


def test_gaussian_has_its_distribution():
    values = np.frombuffer(filled("FLOAT32", [600_000], "gaussian", 3, 0.5), np.float32)
    assert (values.mean(), values.std()) == pytest.approx((3, 0.5), abs=0.005)
    assert len(np.unique(values)) > 500_000


@pytest.mark.parametrize("dtype", ["INT8", "UINT8", "INT32", "INT64", "FLOAT16"])
def test_gaussian_is_clipped_to_its_type(dtype):
    values = np.frombuffer(filled(dtype, [100], "gaussian", 0, 1e30), dtype.lower())
    limits = (np.finfo if dtype == "FLOAT16" else np.iinfo)(values.dtype)
    assert sorted(set(values.tolist())) == pytest.approx([limits.min, limits.max])


def test_gaussian_depends_on_the_seed_and_the_name_alone():
    spec = ("FLOAT32", [8], "gaussian", 0, 1)
    first = filled(*spec)
    two = converted(recipe(*spec, name="v") + recipe(*spec))
    assert weights(two, 1) == first != weights(two, 0)
    assert weights(converted(recipe(*spec) + b"seed: 1"), 0) != first


@pytest.mark.parametrize("filler", [("gaussian", 0, 1), ("constant", 1.5), ("explicit", 1, 2, 3)])
def test_any_part_of_a_filler_can_be_read(filler):
    data = converter.load(recipe("FLOAT32", [600_000], *filler)).main.values[0].data
    whole = bytes(data.read())
    assert len(whole) == data.nbytes == 2_400_000
    for start, size in [(0, 5), (7, 9), (1_048_570, 20), (2_100_001, None), (2_399_999, 9), (2_400_000, 1)]:
        assert bytes(data.read(start, size)) == whole[start : size and start + size]


def test_make_sparse():
    raw = converted(recipe("FLOAT32", [2, 3], "explicit", 0, 5, 0, 6, 0, 7, more="make_sparse: true"))
    dense, last = unpack(raw).subgraphs[0].tensors[0].sparsity.dimMetadata
    assert (dense.denseSize, plain(last.arraySegments.values), plain(last.arrayIndices.values)) == (
        2,
        [0, 1, 3],
        [1, 0, 2],
    )
    assert weights(raw, 0) == np.float32([5, 6, 7]).tobytes()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (("UINT8", [3], "explicit", "1", "256", "3"), "line 3: arg takes an integer from 0 to 255 here, not '256'"),
        (("INT4", [1], "explicit", "8"), "from -8 to 7"),
        (("INT32", [1], "explicit", "1.5"), "not '1.5'"),
        (("FLOAT32", [1], "explicit", "1,5"), "not '1,5'"),
        (("FLOAT32", [1], "explicit", ""), "not ''"),
        (("FLOAT16", [1], "constant", "1e9"), "a float16 number"),
        (("FLOAT32", [1], "gausian", 0, 1), "did you mean 'gaussian'"),
        (("FLOAT32", [1], "gaussian", 0), "a mean and a standard deviation"),
        (("FLOAT32", [1], "gaussian", 0, -1), "standard deviation of 0 or more"),
        (("BOOL", [1], "gaussian", 0, 1), "no gaussian filler for BOOL"),
        (("FLOAT32", [-1], "constant", 0), "size is unknown"),
        (("UINT8", [3], "base64", "AQ*ID"), "not base64"),
    ],
)
def test_mistakes(spec, words):
    with pytest.raises(converter.InvalidModelError, match=words):
        converter.load(recipe(*spec))


@pytest.mark.parametrize(
    "text",
    [
        *(recipe("FLOAT32", [1 << 20] * 2, tag, 0, 1) for tag in ("explicit", "constant", "gaussian")),
        recipe("STRING", [1 << 28], "explicit"),
        recipe("STRING", [1 << 20], "constant", "x" * 10_000),
        recipe("FLOAT32", [1 << 28], "constant", 1, more="make_sparse: true"),
        recipe("FLOAT32", [1 << 30] * 100, "constant", 1),
        b"".join(recipe("UINT8", [1 << 30], "constant", 1, name=f"w{index}") for index in range(1000)),
        b'name: "" payload { offset: 4000000000 filler { tag: "bytes" } }',
    ],
    ids=range(9),
)
def test_a_small_recipe_cannot_expand_without_bound(text):
    with pytest.raises(converter.InvalidModelError, match=r"error\[limit\]"):
        converter.load(text)
