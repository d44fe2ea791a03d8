"""Writes a GRU whose candidate goes through ReLU, with random weights, and an input long enough to overflow it."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FEATURES, WIDTH, FRAMES = 4, 16, 100

if __name__ == "__main__":
    random, folder = np.random.default_rng(0), Path(__file__).parent
    enter = random.normal(0, 0.5, (1, 3 * WIDTH, FEATURES))
    recur = random.normal(0, 0.2, (1, 3 * WIDTH, WIDTH))
    recur[0, 2 * WIDTH :] += 0.5  # the candidate's units excite each other
    recur[0, :WIDTH] -= 0.2  # and a large state opens the update gate
    weights = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in (("W", enter), ("R", recur))]
    gru = helper.make_node(
        "GRU", ["x", "W", "R"], ["y"], "relu_gru", hidden_size=WIDTH, activations=["Sigmoid", "Relu"]
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["time", 1, FEATURES])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["time", 1, 1, WIDTH])
    graph = helper.make_graph([gru], "relu_gru", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "relu_gru.onnx")
    np.save(folder / "x.npy", random.normal(0, 1, (FRAMES, 1, FEATURES)).astype(np.float32))
