"""Home-made recurrent cells, and the ways in which exporters write a loop over one.

A cell takes a graph for its weights, and returns a step: (builder, frame, states) to (output, states).
"""

import numpy as np

from harness import Builder

FEATURES, WIDTH = 5, 12


def linear(g, inputs, outputs, dtype):
    weights, bias = g.weights(inputs, outputs, dtype=dtype), g.weights(outputs, dtype=dtype)
    return lambda b, x: b.op("Add", b.op("MatMul", x, weights), bias)


def blend(b, gate, old, new):
    return b.op("Add", new, b.op("Mul", gate, b.op("Sub", old, new)))


def lstm(g, features=FEATURES, dtype=np.float32):
    """A matrix for each gate, over [h, x]."""
    gates = [linear(g, WIDTH + features, WIDTH, dtype) for _ in range(4)]

    def step(b, x, states):
        both = b.op("Concat", states[0], x, axis=1)
        i, f, o = (b.op("Sigmoid", gate(b, both)) for gate in gates[:3])
        c = b.op("Add", b.op("Mul", f, states[1]), b.op("Mul", i, b.op("Tanh", gates[3](b, both))))
        h = b.op("Mul", o, b.op("Tanh", c))
        return h, [h, c]

    return step, 2


def gru(g, features=FEATURES, dtype=np.float32, activation="Tanh"):
    """Two products for all gates, which are then split."""
    enter, recur = linear(g, features, 3 * WIDTH, dtype), linear(g, WIDTH, 3 * WIDTH, dtype)

    def step(b, x, states):
        xs, hs = b.ops(3, "Split", enter(b, x), axis=1), b.ops(3, "Split", recur(b, states[0]), axis=1)
        z, r = (b.op("Sigmoid", b.op("Add", xs[i], hs[i])) for i in range(2))
        h = blend(b, z, states[0], b.op(activation, b.op("Add", xs[2], b.op("Mul", r, hs[2]))))
        return h, [h]

    return step, 1


def light_gru(g):
    """No bias on the state's product, so that nothing of that product is left in a first step."""
    enter, recur = linear(g, FEATURES, 2 * WIDTH, np.float32), g.weights(WIDTH, 2 * WIDTH)

    def step(b, x, states):
        fresh, gate = b.ops(2, "Split", b.op("Add", enter(b, x), b.op("MatMul", states[0], recur)), axis=1)
        h = blend(b, b.op("Sigmoid", gate), states[0], b.op("Relu", fresh))
        return h, [h]

    return step, 1


def simple_unit(g):
    """No matmul on the state, and an output that is not a state."""
    enter, peephole = linear(g, FEATURES, 3 * WIDTH, np.float32), g.weights(WIDTH)

    def step(b, x, states):
        fresh, forget, reset = b.ops(3, "Split", enter(b, x), axis=1)
        seen = b.op("Mul", states[0], peephole)
        c = blend(b, b.op("Sigmoid", b.op("Add", forget, seen)), states[0], fresh)
        return b.op("Mul", b.op("Sigmoid", b.op("Add", reset, seen)), c), [c]

    return step, 1


def zoneout(g):
    """The last step has no use for its second state."""
    inner, _ = lstm(g)

    def step(b, x, states):
        pairs = zip(states, inner(b, x, states)[1], strict=True)
        h, c = (b.op("Add", b.op("Mul", old, 0.25), b.op("Mul", new, 0.75)) for old, new in pairs)
        return h, [h, c]

    return step, 2


def stacked(g):
    """Two cells alternate, and a classifier that no state needs follows them."""
    (lower, _), (upper, _), classify = lstm(g), gru(g, WIDTH), linear(g, WIDTH, WIDTH, np.float32)

    def step(b, x, states):
        between, below = lower(b, x, states[:2])
        h, above = upper(b, between, states[2:])
        return b.op("Softmax", classify(b, h)), below + above

    return step, 3


def operator_cell(g):
    """The LSTM operator on one frame, as PyTorch exports a scripted LSTMCell."""
    weights = g.weights(1, 4 * WIDTH, FEATURES), g.weights(1, 4 * WIDTH, WIDTH)

    def step(b, x, states):
        x, h, c = (b.op("Unsqueeze", value, [0]) for value in (x, *states))
        states = [
            b.op("Squeeze", s, [0]) for s in b.ops(3, "LSTM", x, *weights, None, None, h, c, hidden_size=WIDTH)[1:]
        ]
        return states[0], states

    return step, 2


def zeros(g, x, *leading, dtype=np.float32):
    shape = g.op("Concat", *leading, g.op("Shape", x, start=1, end=2), [WIDTH], axis=0)
    return g.op("ConstantOfShape", shape, value=np.zeros(1, dtype))


def run_steps(g, x, cell, frames, initial=None):
    step, count = cell
    states, outputs = [initial or zeros(g, x)] * count, []
    for frame in frames:
        output, states = step(g, frame, states)
        outputs.append(output)
    return outputs, states


def stack(g, values, axis=0):
    return g.op("Concat", *(g.op("Unsqueeze", value, [axis]) for value in values), axis=axis)


def unrolled(g, x, cell, steps):
    return stack(g, run_steps(g, x, cell, [g.op("Gather", x, t) for t in range(steps)])[0])


def scanned(g, x, cell, dtype=np.float32):
    step, count = cell
    b = g.subgraph()
    states = [b.input(f"state_{i}", None, dtype) for i in range(count)]
    output, states = step(b, b.input("frame", None, dtype), states)
    b.output(*(b.op("Identity", value) for value in (*states, output)), dtype=dtype)
    return g.ops(count + 1, "Scan", *[zeros(g, x, dtype=dtype)] * count, x, body=b, num_scan_inputs=1)[-1]


def looped(g, x, cell, backwards=False, assign=False, trips=None):
    """A counted Loop that indexes x, and collects its outputs or assigns them into a tensor."""
    step, count = cell
    time = g.op("Shape", x, end=1)
    b = g.subgraph()
    index, condition = b.input("index", [], np.int64), b.input("condition", [], np.bool_)
    states = [b.input(f"state_{i}", None) for i in range(count)]
    if backwards:
        index = b.op("Sub", b.op("Sub", b.op("Squeeze", time), 1), index)
    output, states = step(b, b.op("Gather", x, index), states)
    if assign:
        rows = b.op("Reshape", index, [1, 1])
        output = b.op("ScatterND", b.input("result", None), rows, b.op("Unsqueeze", output, [0]))
    b.output(b.op("Identity", condition), dtype=np.bool_)
    b.output(*(b.op("Identity", value) for value in (*states, output)), dtype=np.float32)
    initial = [zeros(g, x)] * count + ([zeros(g, x, time)] if assign else [])
    return g.ops(count + 1, "Loop", trips or g.op("Squeeze", time), True, *initial, body=b)[-1]


def sequence_model(time="time", dtype=np.float32):
    g = Builder()
    return g, g.input("x", [time, "batch", FEATURES], dtype)
