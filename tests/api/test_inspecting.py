import pytest

import converter
from tests.support.bindings import add_model, circle, make, opcode, pack
from tests.support.dump_models import loop


def convolutions():
    """Their weights are a constant, a custom op's result and an input."""
    model = add_model(circle)
    main = model.subgraphs[0]
    main.tensors += [
        make(circle.TensorT, shape=[1, 3], shapeSignature=[-1, 3], type=circle.TensorType.INT8),
        make(circle.TensorT, name="a state", shape=[], isVariable=True, buffer=1),
    ]
    codes = [opcode(3, circle, version=3), opcode(32, circle, customCode="Mine"), opcode(4, circle), opcode(3, circle)]
    model.operatorCodes = codes
    wiring = [([0, 1], [2]), ([2], [3]), ([2, 3], []), ([2, 0], [])]
    main.operators = [
        make(circle.OperatorT, opcodeIndex=index, inputs=inputs, outputs=outputs)
        for index, (inputs, outputs) in enumerate(wiring)
    ]
    return pack(model)


LINES = {
    "operators": ["CONV_2D", "CUSTOM(Mine)", "DEPTHWISE_CONV_2D", "CONV_2D"],
    "conv2d_weight": ["CONV_2D,CONST", "DEPTHWISE_CONV_2D,CUSTOM(Mine)", "CONV_2D,?"],
    "op_version": ["CONV_2D,3", "CUSTOM(Mine),1", "DEPTHWISE_CONV_2D,1"],
    "tensor_dtype": ["x FLOAT32", "w FLOAT32", "y FLOAT32", "(noname) INT8", "a state FLOAT32"],
    "constants": ["w"],
    "tensor_shape": ["x [2]", "w [2]", "y [2]", "(noname) [-1,3]", "a state []"],
}


@pytest.mark.parametrize("flag", LINES)
def test_the_lines_of_circle_inspect(flag):
    assert converter.inspect(convolutions(), **{flag: True}) == LINES[flag]


def test_listings_come_in_a_fixed_order():
    found = converter.inspect(convolutions(), **dict.fromkeys(reversed(LINES), True))
    assert found == [line for lines in LINES.values() for line in lines]


def test_versions_are_those_of_the_main_subgraph():
    assert converter.inspect(loop(), operators=True, op_version=True) == ["WHILE", "LESS", "SUB", "WHILE,1"]


def test_no_listing_and_a_bad_index_are_errors():
    model = add_model()
    with pytest.raises(converter.OptionError, match="at least one"):
        converter.inspect(pack(model))
    model.subgraphs[0].operators[0].inputs = [9]
    with pytest.raises(converter.InvalidModelError, match="tensor index 9"):
        converter.inspect(pack(model), tensor_dtype=True)
