"""Attention as PyTorch exports it, with the masks that must not take memory for every pair of frames."""

import numpy as np

from harness import Builder, Call, build, check, normal


def masked_attention():
    g = Builder()
    x, valid = g.input("x", ["batch", 3, "time", 8]), g.input("valid", ["batch", 1, 1, "time"], np.bool_)
    time = g.op("Gather", g.op("Shape", x), np.array(2))
    positions = g.op("Range", np.array(0), time, np.array(1))
    queries = g.op("Unsqueeze", positions, np.array([1]))
    padding = g.op("And", g.op("GreaterOrEqual", queries, np.array(0)), valid)
    causal = g.op("LessOrEqual", positions, queries)
    for allowed, zero_nan in ((padding, False), (causal, False), (g.op("And", causal, valid), True)):
        mask = g.op("Where", allowed, np.float32(0), np.float32(-np.inf))
        y = g.op("Add", x, g.weights(8))
        for _ in range(2):
            scores = g.op("Add", g.op("MatMul", y, g.op("Transpose", x, perm=[0, 1, 3, 2])), mask)
            shares = g.op("Softmax", scores, axis=-1)
            y = g.op("MatMul", g.op("Where", g.op("IsNaN", shares), np.float32(0), shares) if zero_nan else shares, x)
        g.output(y)
    return g


def padded(batch, time):
    """Row i starts with 2i masked frames, so its first causal queries have no key, and at short lengths none has."""
    valid = np.arange(time) >= 2 * np.arange(batch)[:, None]
    return {"x": normal(batch, 3, time, 8) / 2, "valid": valid[:, None, None]}


def test_masks_agree_in_one_tile_and_in_many():
    check(masked_attention(), padded(3, 3), padded(1, 1), padded(2, 401))


def test_workspace_grows_linearly_with_length():
    library = build(masked_attention())
    short, long = (Call(library, padded(1, time)).workspace_bytes for time in (1000, 4000))
    assert long <= 4.2 * short


def test_no_keys_give_zeros():
    g = Builder()
    scores, values = g.input("scores", [3, "keys"]), g.input("values", ["keys", 4])
    g.output(g.op("MatMul", g.op("Softmax", scores, axis=-1), values))
    check(g, {"scores": normal(3, 0), "values": normal(0, 4)}, expected=lambda feed: [np.zeros((3, 4), np.float32)])
