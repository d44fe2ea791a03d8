"""Home-made cells are right however their loop is written, and end as the recurrence that an operator would give."""

import re
from collections import Counter

import numpy as np
import pytest

import cells
from cells import FEATURES, WIDTH, looped, run_steps, scanned, sequence_model, stack, unrolled
from harness import Builder, CallError, Status, assert_close, build, check, encc, normal, reference, save

CELLS = [cells.lstm, cells.gru, cells.light_gru, cells.simple_unit, cells.zoneout, cells.stacked, cells.operator_cell]
STEPS = 9


def feed(time, batch=3):
    return {"x": normal(time, batch, FEATURES)}


def lowered(model):
    return encc("opt", save(model), "--passes", "simplify,roll-loops,simplify,split-gates,hoist,simplify").stdout


def steps_of(model):
    """For each recurrence, how often its step uses each primitive."""
    bodies = re.findall(r"= recurrence\(.*?\n(.*?)\n}", lowered(model), re.DOTALL)
    return [Counter(re.findall(r"= (\w+)\(", body)) for body in bodies]


def node_count(model):
    return len(re.findall(r"^ *%.* = ", lowered(model), re.MULTILINE))


def model_of(cell, form, time="time", **options):
    g, x = sequence_model(time)
    g.output(form(g, x, cell(g), **options))
    return g


@pytest.mark.parametrize("cell", CELLS)
def test_every_form_of_a_loop_gives_the_same_step(cell):
    wanted = steps_of(model_of(cell, scanned))
    assert wanted and not any({"slice", "concat", "reshape", "recurrence"} & set(step) for step in wanted)
    for options in ({}, {"backwards": True}, {"assign": True}, {"assign": True, "backwards": True}):
        assert steps_of(model_of(cell, looped, **options)) == wanted
    short, long = (model_of(cell, unrolled, steps, steps=steps) for steps in (STEPS, 60))
    assert steps_of(short) == wanted
    assert lowered(short).count(f"length={STEPS}, states") == len(wanted)
    assert node_count(long) == node_count(short)
    check(short, feed(STEPS), feed(STEPS, 1))


def test_loops_are_right():
    g, x = sequence_model()
    g.output(scanned(g, x, cells.stacked(g)), looped(g, x, cells.simple_unit(g), backwards=True))
    g.output(looped(g, x, cells.operator_cell(g), assign=True), looped(g, x, cells.gru(g), True, assign=True))
    check(g, feed(1), feed(7, 2))
    assert "scatter" not in lowered(g)


def test_stacked_cells_become_a_recurrence_each():
    assert [step["matmul"] for step in steps_of(model_of(cells.stacked, scanned))] == [4, 3]


def test_a_gate_by_gate_lstm_ends_as_the_operator_does():
    g, x = sequence_model()
    weights = g.weights(1, 4 * WIDTH, FEATURES), g.weights(1, 4 * WIDTH, WIDTH), g.weights(1, 8 * WIDTH)
    g.output(g.op("Squeeze", g.op("LSTM", x, *weights, hidden_size=WIDTH), [1]))

    def formula(model):
        """The output as a tree, in which constants have only their shapes, and so the gates no order."""
        text = lowered(model)
        nodes = {
            name: (op, re.findall(r"%\w+", rest)) for name, op, rest in re.findall(r"(%\w+): [^%]* = (\w+)\((.*)", text)
        }
        start, taken = re.search(r"recurrence\((.*?), length.*\n *take (.*)", text).groups()
        sources = dict(zip(re.findall(r"%\w+", taken), start.split(", "), strict=True))

        def tree(name):
            op, operands = nodes.get(name, ("leaf", [sources[name]] if name in sources else []))
            return op, sorted(tree(operand) for operand in operands)

        return sorted(tree(name) for name in re.search(r"yield (.*)", text)[1].split(", "))

    def stages(model):
        return re.findall(r"^    .*", encc("inspect", save(model)).stdout.partition("recurrences:")[2], re.MULTILINE)

    for written in (model_of(cells.lstm, looped), model_of(cells.lstm, unrolled, STEPS, steps=STEPS)):
        assert formula(written) == formula(g)
        assert stages(written) == stages(g)
    assert stages(g)[:2] == ["    fused in 1 stage", "    4 scanned inputs, 4 from hoisted matmuls"]


def test_a_gru_of_cells_agrees_with_the_operator_and_with_float64():
    w, r, bias = (0.3 * normal(*shape) for shape in ((3 * WIDTH, FEATURES), (3 * WIDTH, WIDTH), (2, 3 * WIDTH)))

    def written(dtype):
        g, x = sequence_model(dtype=dtype)
        constants = iter([w.T, bias[0], r.T, bias[1]])
        g.weights = lambda *shape, dtype: g.constant(next(constants), dtype)
        g.output(scanned(g, x, cells.gru(g, dtype=dtype), dtype))
        return g

    g, x = sequence_model()
    y = g.op("GRU", x, w[None], r[None], bias.reshape(1, -1), hidden_size=WIDTH, linear_before_reset=1)
    g.output(g.op("Squeeze", y, [1]))
    given = feed(50)
    fused, single = build(g).run(given), build(written(np.float32)).run(given)
    double = build(written(np.float64)).run({"x": given["x"].astype(np.float64)})
    assert_close(fused, reference(g, given))
    assert_close(single, fused, 2e-6)
    assert_close(single, [double[0].astype(np.float32)], 2e-6)


def test_both_directions_of_two_layers_are_rolled():
    """The first layer's directions share their weights, and no tensor lies between the layers."""
    g, x = sequence_model(STEPS)
    frames = [g.op("Squeeze", part, [0]) for part in g.ops(STEPS, "Split", x)]
    for pair in ([cells.lstm(g)] * 2, [cells.gru(g, 2 * WIDTH), cells.gru(g, 2 * WIDTH)]):
        forward, backward = run_steps(g, x, pair[0], frames)[0], run_steps(g, x, pair[1], frames[::-1])[0]
        frames = [g.op("Concat", *both, axis=1) for both in zip(forward, backward[::-1], strict=True)]
    g.output(stack(g, frames, 1))
    assert sorted(step["matmul"] for step in steps_of(g)) == [3, 3, 4, 4]
    assert lowered(g).count(f"length={STEPS}, states") == 4 and lowered(g).count("reverse") == 2
    check(g, feed(STEPS))


def test_chains_with_masks_odd_steps_and_inner_uses():
    g, x = sequence_model()
    lengths, initial = g.input("lengths", ["batch", 1], np.int64), g.input("initial", ["batch", WIDTH])
    frames = [g.op("Gather", x, t) for t in range(STEPS)]
    step, states = cells.lstm(g)[0], [initial, initial]
    for t, frame in enumerate(frames):
        pairs = zip(step(g, frame, states)[1], states, strict=True)
        states = [g.op("Where", g.op("Less", t, lengths), new, old) for new, old in pairs]
    g.output(states[0])
    outputs, _ = run_steps(g, x, cells.gru(g), [g.op("Neg", frames[0]), *frames[1:]], initial)
    g.output(stack(g, outputs), outputs[4])
    g.output(stack(g, run_steps(g, x, cells.gru(g), [frames[t] for t in (0, 3, 1, 2, 8, 5, 4)])[0]))
    assert len(steps_of(g)) == 2
    rest = {"lengths": np.array([[0], [4], [STEPS]]), "initial": normal(3, WIDTH)}
    check(g, feed(STEPS) | rest, feed(STEPS + 2) | rest)
    with pytest.raises(CallError, match=r"out of range|too short") as error:
        build(g).run(feed(STEPS - 1) | rest)
    assert error.value.status == Status.VALUE


@pytest.mark.parametrize("batch", ["batch", 3])
def test_assignment_along_the_second_axis_needs_no_scatter(batch):
    """PyTorch writes `result[:, t] = h` with a grid of coordinates."""
    g = Builder()
    x = g.input("x", [STEPS, batch, FEATURES])
    rows = g.op("Shape", x, start=1, end=2)
    result = g.op("ConstantOfShape", g.op("Concat", rows, [STEPS, WIDTH], axis=0))
    shape = g.op("Concat", rows, [1, WIDTH, 1], axis=0)
    row = g.op("Reshape", g.op("Range", 0, g.op("Squeeze", rows), 1), [-1, 1, 1, 1])
    for t, h in enumerate(run_steps(g, x, cells.gru(g), [g.op("Gather", x, t) for t in range(STEPS)])[0]):
        grid = g.op("Concat", *(g.op("Expand", part, shape) for part in (row, t, np.arange(WIDTH)[:, None])), axis=3)
        result = g.op("ScatterND", result, grid, g.op("Unsqueeze", h, [1]))
    g.output(result)
    assert "scatter" not in lowered(g)
    check(g, feed(STEPS))


def test_a_loop_longer_than_its_input_fails_and_an_empty_one_does_not():
    g, x = sequence_model()
    g.output(looped(g, x, cells.gru(g), trips=g.input("trips", [], np.int64)))
    check(g, feed(5) | {"trips": np.array(3)}, feed(5) | {"trips": np.array(5)})
    library = build(g)
    assert library.run(feed(0) | {"trips": np.array(0)})[0].shape == (0, 3, WIDTH)
    with pytest.raises(CallError, match="out of range") as error:
        library.run(feed(5) | {"trips": np.array(6)})
    assert error.value.status == Status.VALUE


def test_inspect_says_why_a_step_is_not_fused():
    def lookup(g):
        table = g.weights(WIDTH, WIDTH)

        def step(b, x, states):
            row = b.op("Gather", table, b.op("ArgMax", states[0], axis=1, keepdims=0), name="feedback")
            h = b.op("Add", row, b.op("ReduceMax", x, axes=[1]))
            return h, [h]

        return step, 1

    assert (
        "not fused: node 'feedback' (Gather) needs a gather" in encc("inspect", save(model_of(lookup, scanned))).stdout
    )
