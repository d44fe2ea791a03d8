"""LSTM, GRU and RNN, against ONNX Runtime where it follows docs/semantics.md and against NumPy elsewhere."""

import numpy as np
import pytest

from harness import Builder, CallError, Status, build, check, normal, reference, refusal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, WIDTH = 5, 7
BOTH = "bidirectional"


def layer(g, kind, x, lengths=None, h=None, c=None, *, bias=True, peepholes=False, dtype=np.float32, **attributes):
    directions, rows = 1 + (attributes.get("direction") == BOTH), GATES[kind] * WIDTH
    inputs = [x, g.weights(directions, rows, FEATURES, dtype=dtype), g.weights(directions, rows, WIDTH, dtype=dtype)]
    inputs += [g.weights(directions, 2 * rows, dtype=dtype) if bias else None, lengths, h]
    if kind == "LSTM":
        inputs += [c, g.weights(directions, 3 * WIDTH, dtype=dtype) if peepholes else None]
    g.output(*g.ops(2 + (kind == "LSTM"), kind, *inputs, hidden_size=WIDTH, **attributes))


def stateful(kind, dtype=np.float32, layout=0):
    """A bidirectional layer with row lengths and initial states. Its weights do not depend on the arguments."""
    g, state = Builder(), ["batch", 2, WIDTH] if layout else [2, "batch", WIDTH]
    x = g.input("x", ["batch", "time", FEATURES] if layout else ["time", "batch", FEATURES], dtype)
    lengths, h, c = g.input("lengths", ["batch"], np.int32), g.input("h", state, dtype), g.input("c", state, dtype)
    layer(g, kind, x, lengths, h, c, direction=BOTH, layout=layout, dtype=dtype)
    return g


def stateful_feed(time, lengths, dtype=np.float32):
    h, c = normal(2, 2, len(lengths), WIDTH, dtype=dtype)
    return {"x": normal(time, len(lengths), FEATURES, dtype=dtype), "lengths": np.int32(lengths), "h": h, "c": c}


def test_options():
    g = Builder()
    x, lengths = g.input("x", ["time", "batch", FEATURES]), g.input("lengths", ["batch"], np.int32)
    h, c = g.input("h", [2, "batch", WIDTH]), g.input("c", [2, "batch", WIDTH])
    layer(g, "RNN", x, bias=False)
    layer(g, "RNN", x, lengths, h, direction=BOTH, clip=0.5)
    layer(g, "GRU", x, lengths, direction="reverse", clip=0.7)
    layer(g, "GRU", x, lengths, h, direction=BOTH, linear_before_reset=1)
    layer(g, "LSTM", x, lengths, h, c, direction=BOTH, peepholes=True)
    layer(g, "LSTM", x, bias=False, input_forget=1)
    mixed = {"activations": ["HardSigmoid", "Softsign", "LeakyRelu"], "activation_alpha": [0.3, 0.1]}
    layer(g, "LSTM", x, activation_beta=[0.4], **mixed)
    check(g, stateful_feed(6, [6, 1, 4]), stateful_feed(1, [1]))


def test_activations_and_their_defaults():
    functions = {
        "relu": lambda x: np.maximum(x, 0),
        "AFFINE": lambda x: x,
        "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
        "ThresholdedRelu": lambda x: np.where(x > 1, x, 0),
        "ScaledTanh": np.tanh,
        "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
        "Softsign": lambda x: x / (1 + abs(x)),
        "Softplus": lambda x: np.logaddexp(x, 0),
    }
    g = Builder()
    x = g.input("x", [1, 9, 1])
    for name in functions:
        g.output(g.ops(2, "RNN", x, [[[1.0]]], [[[0.0]]], activations=[name])[1])
    feed = {"x": np.linspace(-4, 4.4, 9, dtype=np.float32).reshape(1, 9, 1)}
    check(g, feed, expected=lambda feed: [function(feed["x"]) for function in functions.values()])


def test_clip_spares_the_cell_state():
    g = Builder()
    x, zeros = g.input("x", [1, 1, 1]), np.zeros((1, 4, 1), np.float32)
    g.output(g.ops(2, "LSTM", x, zeros + 1, zeros, None, None, None, [[[3.0]]], clip=0.5)[1])
    gate = 1 / (1 + np.exp(-0.5))
    h = gate * np.tanh(gate * 3 + gate * np.tanh(0.5))
    check(g, {"x": np.float32([[[9]]])}, expected=lambda _: [np.float32([[[h]]])])


@pytest.mark.parametrize("kind", GATES)
def test_empty_rows_end_at_zero_and_padding_is_ignored(kind):
    def expected(feed):
        time, batch = feed["x"].shape[:2]
        outputs = [np.zeros((time, 2, batch, WIDTH), np.float32), *np.zeros((2, 2, batch, WIDTH), np.float32)]
        for row in np.flatnonzero(feed["lengths"]):
            length, rows = feed["lengths"][row], slice(row, row + 1)
            alone = {"x": feed["x"][:length, rows], "lengths": feed["lengths"][rows]}
            y, *states = reference(g, alone | {name: feed[name][:, rows] for name in "hc"})
            outputs[0][:length, :, rows] = y
            for output, state in zip(outputs[1:], states, strict=False):
                output[:, rows] = state
        return outputs[: 2 + (kind == "LSTM")]

    g, ragged = stateful(kind), stateful_feed(5, [2, 0, 5])
    ragged["x"][2:, :2] = np.nan
    check(g, ragged, stateful_feed(0, [0, 0]), expected=expected)


def test_no_steps_give_zero_states_without_lengths():
    g = Builder()
    layer(g, "GRU", g.input("x", ["time", 2, FEATURES]), h=g.input("h", [1, 2, WIDTH]))
    zeros = [np.zeros((0, 1, 2, WIDTH), np.float32), np.zeros((1, 2, WIDTH), np.float32)]
    check(g, {"x": normal(0, 2, FEATURES), "h": normal(1, 2, WIDTH)}, expected=lambda _: zeros)


def test_batch_first_layout():
    def swapped(feed):
        return {name: array.swapaxes(0, 1).copy() if array.ndim == 3 else array for name, array in feed.items()}

    def expected(feed):
        y, *states = reference(stateful("LSTM"), swapped(feed))
        return [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]

    check(stateful("LSTM", layout=1), swapped(stateful_feed(4, [4, 2, 3])), expected=expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_float_types_agree_with_float32(dtype):
    def expected(feed):
        single = {name: array if name == "lengths" else np.float32(array) for name, array in feed.items()}
        return [output.astype(dtype) for output in reference(stateful("GRU"), single)]

    tolerance = 2e-5 if dtype == np.float64 else None  # the reference is float32
    check(stateful("GRU", dtype), stateful_feed(5, [5, 3], dtype), expected=expected, tolerance=tolerance)


def test_weights_may_be_inputs():
    g = Builder()
    shapes = {"x": (4, 2, FEATURES), "w": (1, 4 * WIDTH, FEATURES), "r": (1, 4 * WIDTH, WIDTH), "b": (1, 8 * WIDTH)}
    g.output(*g.ops(3, "LSTM", *(g.input(name, shape) for name, shape in shapes.items()), hidden_size=WIDTH))
    check(g, {name: normal(*shape) / 2 for name, shape in shapes.items()})


def test_length_out_of_range_is_a_value_error():
    library = build(stateful("RNN"))
    for length in (-1, 17):
        with pytest.raises(CallError, match=f"from 0 to 4, got {length}") as error:
            library.run(stateful_feed(4, [2, length]))
        assert error.value.status == Status.VALUE


def test_mistakes_are_named():
    g = Builder()
    layer(g, "GRU", g.input("x", [3, 2, FEATURES + 1]), name="first")
    assert "'first' (GRU): the features of X, to match W: expected [3, 2, 5], got [3, 2, 6]" in refusal(g)
    g = Builder()
    layer(g, "RNN", g.input("x", [3, 2, FEATURES]), activations=["Swish"])
    assert "'Swish'" in refusal(g)
