import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers

import converter
from tests.support.bindings import tflite

pytestmark = [pytest.mark.usefixtures("in_process"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]
SUFFIXES = pytest.mark.parametrize("suffix", [".keras", ".h5"])


def sample(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def saved(model, tmp_path, suffix=".keras"):
    model.save(tmp_path / f"model{suffix}")
    return tmp_path / f"model{suffix}"


def sequence(*steps, shape=(3,), **options):
    return keras.Sequential([keras.Input(shape, name="x", **options), *steps])


@SUFFIXES
def test_a_convolutional_model_under_any_name_or_as_bytes(tmp_path, check, suffix):
    model = sequence(
        layers.Conv2D(2, 3, activation="relu", kernel_regularizer="l2"),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.Flatten(),
        layers.Dense(2, activation="softmax", name="scores"),
        shape=(5, 5, 1),
    )
    model.compile("adam", loss=lambda expected, found: expected - found)
    x = sample(2, 5, 5, 1)
    path = saved(model, tmp_path, suffix).rename(tmp_path / f"MODEL{suffix.upper()}")
    check(path, {"x": x}, {"scores": model(x)})
    check(path.read_bytes(), {"x": x}, {"scores": model(x)}, input_shapes=[x.shape])


@SUFFIXES
def test_names_come_from_layers(tmp_path, check, suffix):
    z, a = keras.Input([2], name="z 입력"), keras.Input([2], name="A")
    model = keras.Model([z, a], [layers.Subtract(name="minus")([z, a]), layers.Dense(1, name="dense")(z)])
    feeds = {"A": sample(1, 2), "z 입력": sample(1, 2) * 3}
    minus, dense = model([feeds["z 입력"], feeds["A"]])
    check(saved(model, tmp_path, suffix), feeds, {"dense": dense, "minus": minus})


def test_names_come_from_dict_keys(tmp_path, check):
    z, a = keras.Input([2], name="z"), keras.Input([2], name="a")
    model = keras.Model({"z": z, "a": a}, {"second": z - a, "first": keras.ops.tanh(z)[:, :1]})
    feeds = {"a": sample(1, 2), "z": sample(1, 2) * 3}
    check(saved(model, tmp_path), feeds, dict(sorted(model(feeds).items())))


@pytest.mark.parametrize(
    ("make", "suffix", "shapes"),
    [
        (lambda: layers.LSTM(2, name="y"), ".keras", None),
        (lambda: layers.GRU(2, return_sequences=True, name="y"), ".h5", [[2, 4, 3]]),
        (lambda: layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True), name="y"), ".keras", [[2, 4, 3]]),
    ],
)
def test_rnns_stay_loops(tmp_path, check, make, suffix, shapes):
    model, x = sequence(make(), shape=(4, 3)), sample(2, 4, 3)
    converted = check(saved(model, tmp_path, suffix), {"x": x}, {"y": model(x)}, input_shapes=shapes)
    assert tflite.BuiltinOperator.WHILE in [code.builtinCode for code in converted.operatorCodes]


def test_a_keras_2_file_keeps_its_meaning(tmp_path, check):
    model = sequence(layers.SimpleRNN(2), layers.Activation("hard_sigmoid", name="y"), shape=(4, 3))
    path, x = saved(model, tmp_path, ".h5"), sample(1, 4, 3)
    check(path, {"x": x}, {"y": model(x)}, input_shapes=[x.shape])
    with h5py.File(path, "r+") as file:
        file.attrs["keras_version"] = np.bytes_("2.4.0")
        file.attrs["model_config"] = file.attrs["model_config"].replace('"unroll"', '"time_major": false, "unroll"')
    check(path, {"x": x}, {"y": 0.2 * model.layers[0](x) + 0.5}, input_shapes=[x.shape])


def test_a_stateful_rnn_is_refused(tmp_path):
    with pytest.raises(converter.UnsupportedError, match="changes a variable"):
        converter.load(saved(sequence(layers.GRU(2, stateful=True), shape=(4, 3), batch_size=1), tmp_path))


def test_weights_alone_are_named(tmp_path):
    sequence(layers.Dense(1)).save_weights(tmp_path / "model.weights.h5")
    with pytest.raises(converter.InvalidModelError, match="holds no Keras model"):
        converter.load(tmp_path / "model.weights.h5")


@pytest.fixture
def refusal(monkeypatch):
    def message(path):
        """Keras must not get to see the file, whatever its own safe mode would do."""
        monkeypatch.setattr(keras.saving, "load_model", lambda *_, **__: pytest.fail("Keras was given the file"))
        with pytest.raises(converter.UnsupportedError) as raised:
            converter.load(path)
        assert raised.value.findings[0].code == "keras-code"
        return str(raised.value)

    return message


@SUFFIXES
def test_a_lambda_layer_is_refused_at_any_depth(tmp_path, refusal, suffix):
    model = sequence(layers.TimeDistributed(sequence(layers.Lambda(lambda x: x + 1))), shape=(2, 3))
    assert "Lambda" in refusal(saved(model, tmp_path, suffix))


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


@SUFFIXES
@pytest.mark.parametrize(
    "activation",
    [
        {"class_name": "function", "module": "math", "config": "tanh"},
        {"class_name": "function", "module": "builtins", "config": "abs"},
        {"class_name": "function", "module": "keras.utils", "config": "normalize"},
        {"class_name": "__lambda__", "config": {"value": ""}},
        {"class_name": "ReLU", "module": "my_layers", "config": {}},
        {"class_name": "MyLayer", "module": None, "config": {}},
        {"class_name": "TFSMLayer", "module": "keras.layers", "config": {}},
        {"class_name": "TorchModuleWrapper", "module": "keras.layers", "config": {}},
    ],
    ids=lambda item: f"{item['class_name']}-{item.get('module')}",
)
def test_only_keras_own_layers_are_loaded(tmp_path, refusal, suffix, activation):
    path = saved(sequence(layers.Activation("relu")), tmp_path, suffix)

    def altered(config):
        return config.replace('"relu"', json.dumps(activation))

    if suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs["model_config"] = altered(file.attrs["model_config"])
    else:
        rewrite(path, lambda entries: entries.update({"config.json": altered(entries["config.json"].decode())}))
    assert "is not loaded" in refusal(path)


def test_numpy_weights_are_refused(tmp_path, refusal):
    path = saved(sequence(layers.Dense(1)), tmp_path)
    rewrite(path, lambda entries: entries.update({"model.weights.npz": entries.pop("model.weights.h5")}))
    assert "pickles" in refusal(path)


@pytest.mark.parametrize("kind", ["link", "storage"])
def test_weights_in_other_files_are_refused(tmp_path, refusal, kind):
    path = saved(sequence(layers.Dense(1)), tmp_path, ".h5")
    with h5py.File(path, "r+") as file:
        if kind == "link":
            file["model_weights/more"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "/")
        else:
            file.create_dataset("model_weights/more", (1,), "f", external=[(str(tmp_path / "other.bin"), 0, 4)])
    assert "'model_weights/more'" in refusal(path)
