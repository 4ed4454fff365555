"""Make Keras 3 read a layer of Keras 2 as Keras 2 meant it."""

from __future__ import annotations

from typing import Any

import keras

# Keras 3 refuses these keys, which had no effect with these values.
_NEUTRAL = {"time_major": False, "groups": 1}
_UNUSED_KERNEL_KEYS = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")


def keras_2_hard_sigmoid(x: Any) -> Any:
    """Keras 3 gave the name `hard_sigmoid` to a function with a slope of 1/6."""
    return keras.ops.clip(0.2 * x + 0.5, 0.0, 1.0)


CUSTOM_OBJECTS = {keras_2_hard_sigmoid.__name__: keras_2_hard_sigmoid}


def upgrade_layer(class_name: str, config: dict[str, Any]) -> None:
    for key, value in list(config.items()):
        is_unused = key in _UNUSED_KERNEL_KEYS and class_name.startswith(("DepthwiseConv", "SeparableConv"))
        if is_unused or (key in _NEUTRAL and value == _NEUTRAL[key]):
            del config[key]
        elif key.endswith("activation") and "hard_sigmoid" in (value, isinstance(value, dict) and value.get("config")):
            name = keras_2_hard_sigmoid.__name__
            config[key] = {"class_name": "function", "config": name, "module": None, "registered_name": name}
