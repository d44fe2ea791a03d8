"""Writes the examples' two models beside this file. Their weights are random, so they recognise nothing."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FEATURES, CHANNELS, WIDTH, LETTERS = 40, 32, 32, 27

random = np.random.default_rng(0)


def weights(name: str, *shape: int, scale: float) -> TensorProto:
    return numpy_helper.from_array(random.normal(0, scale, shape).astype(np.float32), name)


def port(name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def node(kind: str, inputs: list[str], output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(kind, inputs, [output], name=output, **attributes)


def encoder() -> onnx.GraphProto:
    """A convolution that halves the frame rate, and a bidirectional LSTM."""
    nodes = [
        node("Transpose", ["features"], "by_channel", perm=[0, 2, 1]),
        node("Conv", ["by_channel", "filters", "offsets"], "subsample", strides=[2], pads=[1, 1]),
        node("Relu", ["subsample"], "rectify"),
        node("Transpose", ["rectify"], "by_time", perm=[2, 0, 1]),
        node("LSTM", ["by_time", "W", "R", "B"], "lstm", hidden_size=WIDTH, direction="bidirectional"),
        node("Transpose", ["lstm"], "by_row", perm=[2, 0, 1, 3]),
        node("Reshape", ["by_row", "joined"], "encoded"),
    ]
    constants = [
        weights("filters", CHANNELS, FEATURES, 3, scale=0.15),
        weights("offsets", CHANNELS, scale=0.1),
        weights("W", 2, 4 * WIDTH, CHANNELS, scale=0.2),
        weights("R", 2, 4 * WIDTH, WIDTH, scale=0.2),
        weights("B", 2, 8 * WIDTH, scale=0.1),
        numpy_helper.from_array(np.array([0, 0, 2 * WIDTH], np.int64), "joined"),
    ]
    inputs, outputs = [port("features", "batch", "time", FEATURES)], [port("encoded", "batch", "frames", 2 * WIDTH)]
    return helper.make_graph(nodes, "encoder", inputs, outputs, constants)


def speller() -> onnx.GraphProto:
    """The likeliest letter for each of the encoder's frames; 0 is the blank."""
    nodes = [
        node("MatMul", ["encoded", "projection"], "scores"),
        node("ArgMax", ["scores"], "letters", axis=2, keepdims=0),
    ]
    inputs = [port("encoded", "batch", "frames", 2 * WIDTH)]
    outputs = [port("letters", "batch", "frames", dtype=TensorProto.INT64)]
    return helper.make_graph(nodes, "speller", inputs, outputs, [weights("projection", 2 * WIDTH, LETTERS, scale=1)])


if __name__ == "__main__":
    for graph in (encoder(), speller()):
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.checker.check_model(model)
        onnx.save(model, Path(__file__).with_name(f"{graph.name}.onnx"))
