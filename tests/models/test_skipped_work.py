"""Products that are left out, because they repeat others or because a mask hides them."""

import numpy as np
import pytest

from harness import Builder, check, encc, normal, save

WIDTH = 40


def final_ir(g):
    return encc("opt", save(g), "--passes", "all").stdout


def test_a_sequence_beside_its_reverse_is_multiplied_once():
    g = Builder()
    x = g.input("x", ["time", "batch", 9])
    both = g.op("Concat", x, g.op("Slice", x, [-1], [-(2**62)], [0], [-1]), axis=1)
    g.output(g.op("Relu", g.op("Add", g.op("MatMul", both, g.weights(9, WIDTH)), g.weights(WIDTH))))
    assert f"f32[time, batch, {WIDTH}] = panel(%x" in final_ir(g)
    check(g, {"x": normal(7, 3, 9)}, {"x": normal(1, 1, 9)}, {"x": normal(300, 2, 9)})


MASKS = {
    "fill padding": lambda g, at, ends, x: g.op("Where", g.op("GreaterOrEqual", at, ends), -np.inf, x),
    "keep valid": lambda g, at, ends, x: g.op("Where", g.op("Less", at, ends), x, -1e4),
    "fill invalid": lambda g, at, ends, x: g.op("Where", g.op("Not", g.op("Greater", ends, at)), 0.0, x),
}
OTHER_SELECTIONS = {
    "keep padding": lambda g, at, ends, x: g.op("Where", g.op("Less", at, ends), 0.0, x),
    "one further": lambda g, at, ends, x: g.op("Where", g.op("LessOrEqual", at, ends), x, 0.0),
    "counted from -1": lambda g, at, ends, x: g.op("Where", g.op("Less", g.op("Sub", at, 1), ends), x, 0.0),
    "after a softmax": lambda g, at, ends, x: g.op("Where", g.op("Less", at, ends), g.op("Softmax", x, axis=1), 0.0),
    "both ways": lambda g, at, ends, x: g.op("Where", g.op("Less", at, ends), x, g.op("Neg", x)),
}


@pytest.mark.parametrize("time_first", [False, True])
@pytest.mark.parametrize("name", MASKS | OTHER_SELECTIONS)
def test_scores_of_padding(name, time_first):
    g = Builder()
    memory = g.input("memory", ["time", "batch", WIDTH] if time_first else ["batch", "time", WIDTH])
    memory = g.op("Transpose", memory, perm=[1, 0, 2]) if time_first else memory
    ends = g.op("Unsqueeze", g.op("Cast", g.input("lengths", ["batch"], np.int32), to=7), [1])
    keys = g.op("Tanh", g.op("MatMul", memory, g.weights(WIDTH, WIDTH)))
    scores = g.op("Squeeze", g.op("MatMul", keys, g.weights(WIDTH, 1)), [2])
    at = g.op("Unsqueeze", g.op("Range", 0, g.op("Gather", g.op("Shape", memory), 1), 1), [0])
    g.output((MASKS | OTHER_SELECTIONS)[name](g, at, ends, scores))
    assert ("masked" in final_ir(g)) == (name in MASKS)

    def feed(time, lengths):
        shape = (time, len(lengths)) if time_first else (len(lengths), time)
        return {"memory": normal(*shape, WIDTH), "lengths": np.int32(lengths)}

    check(g, feed(9, [9, 0, 4, -3, 99]), feed(1, [1]), feed(400, [170, 400, 399]))
