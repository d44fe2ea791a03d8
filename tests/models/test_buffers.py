"""Planned buffers: they serve every smaller input, and a call that fails still stays inside them."""

import numpy as np
import pytest

from harness import Builder, Call, CallError, Status, build, check, normal


def workspace(library, *shape):
    return Call(library, {"x": np.zeros(shape, np.float32)}).workspace_bytes


def self_attention():
    g = Builder()
    x = g.input("x", ["batch", 4, "time", 2])
    scores = g.op("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2]))
    g.output(g.op("MatMul", g.op("Softmax", scores), x))
    return g


def test_attention_needs_no_more_room_for_a_shorter_input():
    library = build(self_attention())
    for batch in (1, 3):
        sizes = [workspace(library, batch, 4, time, 2) for time in (*range(0, 420, 3), *range(420, 2400, 37))]
        assert sizes == sorted(sizes)
    sizes = [workspace(library, batch, 4, 50, 2) for batch in range(45)]
    assert sizes == sorted(sizes)
    assert workspace(library, 1, 4, 40_000, 2) <= 11 * workspace(library, 1, 4, 4000, 2)


def test_attention_is_tiled_when_its_mask_has_dimensions_of_other_names():
    g = Builder()
    x, mask = g.input("x", [None, 3, None, 4]), g.input("mask", [None, 1, 1, None])
    for _ in range(3):
        scores = g.op("Add", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2])), mask)
        x = g.op("MatMul", g.op("Softmax", scores), x)
    g.output(x)

    def feed(batch, time, mask_batch, mask_time):
        return {"x": normal(batch, 3, time, 4) / 2, "mask": normal(mask_batch, 1, 1, mask_time)}

    check(g, feed(2, 330, 2, 330), feed(2, 140, 1, 1), feed(1, 330, 3, 330), feed(1, 1, 1, 1))
    library = build(g)
    short, long = (Call(library, feed(1, time, 1, time)).workspace_bytes for time in (4000, 40_000))
    assert long <= 11 * short
    assert library.outputs[0].dims[0].count(b"select") == 1


def bias_from_a_table(g, distance):
    buckets = g.op("Add", g.op("Clip", distance, -5, 5), 5)
    return g.op("Transpose", g.op("Gather", g.weights(11, 3), buckets), perm=[2, 0, 1])


def slopes_in_a_band(g, distance):
    far = g.op("Abs", distance)
    return g.op("Where", g.op("Greater", far, 90), -1e4, g.op("Mul", g.op("Cast", far, to=1), g.weights(3, 1, 1)))


def masks_merged_over_batch_and_heads(g, distance):
    padding = g.op("ReduceMax", "x", axes=[3], keepdims=0)
    padding = g.op("Reshape", padding, g.op("Concat", [-1, 1], g.op("Shape", padding, start=2), axis=0))
    merged = g.op("Add", g.op("Where", g.op("Greater", distance, 0), -1e4, 0.0), padding)
    return g.op("Reshape", merged, g.op("Concat", [-1, 3], g.op("Shape", distance), axis=0))


@pytest.mark.parametrize("bias", [bias_from_a_table, slopes_in_a_band, masks_merged_over_batch_and_heads])
def test_a_bias_made_from_positions_is_made_in_tiles(bias):
    g = Builder()
    x = g.input("x", ["batch", 3, "time", 4])
    positions = g.op("Range", 0, g.op("Gather", g.op("Shape", x), 2), 1)
    added = bias(g, g.op("Sub", g.op("Unsqueeze", positions, [0]), g.op("Unsqueeze", positions, [1])))
    for _ in range(2):
        scores = g.op("Add", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2])), added)
        x = g.op("MatMul", g.op("Softmax", scores), x)
    g.output(x)
    check(g, *({"x": normal(batch, 3, time, 4) / 2} for batch, time in ((1, 1), (3, 3), (2, 330))))
    library = build(g)
    assert workspace(library, 1, 3, 8000, 4) <= 2.2 * workspace(library, 1, 3, 4000, 4)


def test_a_recurrence_needs_no_more_room_for_a_smaller_batch():
    g = Builder()
    x = g.input("x", ["time", "batch", 4])
    g.output(g.ops(2, "LSTM", x, g.weights(1, 64, 4), g.weights(1, 64, 16), hidden_size=16)[1])
    library = build(g)
    sizes = [workspace(library, 400, batch, 4) for batch in range(60)]
    assert sizes == sorted(sizes)
    assert workspace(library, 4000, 3, 4) == workspace(library, 400, 3, 4)


def selected_rows(g, x):
    return g.op("Reshape", g.op("Relu", g.op("Compress", x, g.input("keep", ["rows"], bool), axis=0)), [6])


def rows_in_a_branch(g, x):
    yes, no = g.subgraph(), g.subgraph()
    yes.output(yes.op("Reshape", yes.op("Relu", x), [6]))
    no.output(no.op("Identity", np.zeros(6, np.float32)))
    return g.op("If", g.op("Gather", g.input("keep", ["rows"], bool), 0), then_branch=yes, else_branch=no)


@pytest.mark.parametrize("network", [selected_rows, rows_in_a_branch])
def test_a_reshape_that_fails_in_run_writes_nothing_past_its_output(network):
    g = Builder()
    g.output(network(g, g.input("x", ["rows", 2])))
    check(g, {"x": normal(3, 2), "keep": np.ones(3, bool)})
    with pytest.raises(CallError, match="reshape") as error:
        build(g).run({"x": normal(50, 2), "keep": np.ones(50, bool)})
    assert error.value.status == Status.SHAPE


@pytest.mark.parametrize(("axes", "pad", "groups"), [(1, 0, 1), (1, 2, 1), (2, 0, 1), (2, 2, 1), (2, 2, 2), (3, 0, 2)])
def test_a_convolution_of_channels_first_data_unfolds_nothing(axes, pad, groups):
    g = Builder()
    x = g.input("x", [1, 8, *[6] * (axes - 1), "time"])
    g.output(g.op("Conv", x, g.weights(4, 8 // groups, *[5] * axes), pads=[pad] * 2 * axes, group=groups))
    check(g, {"x": normal(1, 8, *[6] * (axes - 1), 21)})
    shape = (1, 8, *[6] * (axes - 1), 1000)
    assert workspace(build(g), *shape) < 3.5 * 4 * np.prod(shape)
