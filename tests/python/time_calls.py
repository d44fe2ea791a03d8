"""Times a whole call of a model that adds eight numbers, which bounds what the package adds to a call."""

import os
import statistics
import timeit

import numpy as np
import onnxruntime

import encc
from harness import Builder, normal, save, scratch

CALLS, ROUNDS = 10_000, 11


def main() -> None:
    os.environ["ENCC_CACHE_DIR"] = str(scratch())
    g = Builder()
    g.output(g.op("Add", g.input("x", ["batch", 8]), g.weights(8)), name="y")
    path, x = save(g), normal(1, 8)
    ours, theirs = encc.InferenceSession(path), onnxruntime.InferenceSession(path)
    model, strided = ours.model, np.repeat(x, 2, axis=1)[:, ::2]
    calls = {
        "model(x=x)": lambda: model(x=x),
        "model(x=strided)": lambda: model(x=strided),
        "session.run": lambda: ours.run(None, {"x": x}),
        "ONNX Runtime's session.run": lambda: theirs.run(None, {"x": x}),
    }
    for name, call in calls.items():
        print(f"{name}: {statistics.median(timeit.repeat(call, number=CALLS, repeat=ROUNDS)) / CALLS * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
