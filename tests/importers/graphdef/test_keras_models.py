import keras
import numpy as np
import pytest

import converter
from tests.support.differential import floats, ints, op_counts
from tests.support.keras_models import check_frozen, recurrent, sequences

KINDS = ["lstm", "gru", "simple", "bidirectional", "masked"]


@pytest.mark.parametrize(
    ("name", "size", "most_ops"),
    [("MobileNetV2", 96, 65), ("ResNet50", 64, 75), ("EfficientNetB0", 64, 270), ("InceptionV3", 75, 125)],
)
def test_image_models(name, size, most_ops):
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(size, size, 3), classes=10)
    # A softmax over random weights is nearly flat, so the features before it are compared too.
    both = keras.Model(model.input, [model.output, model.layers[-1].input])
    converted = check_frozen(both, (None, size, size, 3), floats(2, size, size, 3), tolerance=1e-3, needs_onert=True)
    # One more is the copy that an output needs when another op reads it.
    assert op_counts(converter.load(converted)).total() <= most_ops + 1


@pytest.mark.parametrize("shape", [(2, 5), (None, None)])
def test_a_transformer_encoder_block(shape):
    layers, tokens = keras.layers, keras.Input((None,), dtype="int32")
    x = layers.Embedding(20, 16)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dropout(0.5)(layers.Dense(32, "gelu")(x))))
    inputs = [ints(2, 5, low=0, high=20), *([] if shape[0] else [ints(1, 3, low=0, high=20)])]
    converted = check_frozen(keras.Model(tokens, x), shape, *inputs, needs_onert=bool(shape[0]))
    assert op_counts(converter.load(converted))["GELU"] == 1


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_recurrent_layers(kind, lower):
    converted = check_frozen(recurrent(kind), (2, 5, 3), sequences(2, 5), lower=lower, needs_onert=True)
    graphs = converter.load(converted).graphs
    assert all(-1 not in value.shape for graph in graphs for value in graph.values)


@pytest.mark.parametrize("shape", [(None, 5, 3), (None, None, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_recurrent_layers_of_unknown_size(kind, shape):
    check_frozen(recurrent(kind), shape, sequences(2, 5), sequences(3, shape[1] or 1), np.ones((1, 5, 3), np.float32))
