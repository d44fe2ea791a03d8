"""Steps with subgraphs or recurrences, and those that are large enough to be swept, blocked, tiled or shared."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from differential import operators
from differential.draft import ONE, Draft, Shape, Size, Step, Value, each, fixed, is_fixed, need, product, replaced
from differential.operators import activation, linear, windowed

DEEPEST = 2


def shaped_like(d: Draft, x: Value) -> str:
    """The latest value of x's shape, or else x moved by the mean of the latest of all."""
    latest = d.values[-1]
    if latest.shape == x.shape or d.chance(0.5):
        return d.op("Identity", d.pick(lambda value: value.shape == x.shape).name)
    total = d.op("ReduceSum", latest.name, keepdims=0)
    return d.op("Add", x.name, d.op("Mul", total, d.real(1 / max(*product(latest.shape), 1))))


def branch(d: Draft) -> list[Value]:
    need(d.depth < DEEPEST)
    likes = [d.pick() for _ in range(d.rng.randint(1, 2))]
    if d.chance(0.5):
        condition = d.feed([], np.bool_, lambda feed, _: feed % 2)
    else:
        x, axis = d.with_axis()
        condition = d.op("Greater", d.sizes_of(x, axis, axis + 1), [d.rng.choice(x.shape[axis])])
    bodies = [d.body(), d.body()]
    for body in bodies:
        body.grow(d.rng.randint(1, 3))
        body.builder.output(*(shaped_like(body, like) for like in likes), dtype=d.ports.dtype)
    names = d.builder.ops(len(likes), "If", condition, then_branch=bodies[0].builder, else_branch=bodies[1].builder)
    return [Value(name, like.shape) for name, like in zip(names, likes, strict=True)]


def parameter(body: Draft, role: str, shape: Shape, dtype: type | None = None) -> Value:
    name = f"{role}_{body.rng.getrandbits(32):x}"
    return Value(body.builder.input(name, [None] * len(shape), dtype or body.ports.dtype), shape)


def repeat(
    d: Draft, sequence: Value, initial: list[Value], step: Callable[[Draft, Value, list[Value]], list[Value]]
) -> list[Value]:
    """A Scan or a Loop along the sequence's first axis. `step` gives the next states, then the outputs."""
    body, scans = d.body(), min(sequence.shape[0]) and d.chance(0.4)
    if not scans:
        trip, going = parameter(body, "trip", [], np.int64), parameter(body, "going", [], np.bool_)
        stops = d.chance(0.15)
        d.measures |= stops
        limit = d.feed([], np.int64, lambda feed, _: sequence.shape[0][feed] - 1) if stops else None
        body.builder.output(
            body.op("Less", trip.name, limit) if stops else body.op("Identity", going.name), dtype=np.bool_
        )
    states = [parameter(body, "state", x.shape) for x in initial]
    if scans:
        element = parameter(body, "element", sequence.shape[1:])
    else:
        index = body.op("Sub", -1, trip.name) if d.chance(0.3) else trip.name
        element = Value(body.op("Gather", sequence.name, index), sequence.shape[1:])
    made = step(body, element, states)
    made = made if min(sequence.shape[0]) else made[: len(states)]  # ONNX Runtime knows no shape for no outputs
    for x in made:
        body.builder.output(body.op("Identity", x.name), shape=[None] * x.rank, dtype=d.ports.dtype)
    starts, outputs = [x.name for x in initial], made[len(states) :]
    if scans:
        backwards = d.rng.randrange(2)
        directions: dict[str, Any] = {
            "scan_input_directions": [backwards],
            "scan_output_directions": [backwards] * len(outputs),
        }
        names = d.builder.ops(
            len(made), "Scan", *starts, sequence.name, body=body.builder, num_scan_inputs=1, **directions
        )
    else:
        trips = d.op("Squeeze", d.sizes_of(sequence, 0, 1), [0])
        names = d.builder.ops(len(made), "Loop", trips, True, *starts, body=body.builder)
    shapes = [x.shape for x in initial] + [[sequence.shape[0], *x.shape] for x in outputs]
    return [Value(name, shape) for name, shape in zip(names, shapes, strict=True)]


def loop(d: Draft) -> list[Value]:
    """Any steps at all. States are damped, so that rounding errors do not grow."""

    def step(body: Draft, element: Value, states: list[Value]) -> list[Value]:
        body.values += [element, *states]
        body.grow(d.rng.randint(1, 4))
        damped = [body.op("Tanh", body.op("Mul", shaped_like(body, state), body.real(0.3))) for state in states]
        following = [Value(name, state.shape) for name, state in zip(damped, states, strict=True)]
        if len(states) == 2 and states[0].shape == states[1].shape:
            following[1] = d.rng.choice([*following, states[0]])
        # encc refuses an output whose size depends on values within the step.
        outputs = [element, states[0]] if body.measures else [body.values[-1], following[0], states[0]]
        return [*following, d.rng.choice(outputs)]

    need(d.depth < DEEPEST)
    sequence = d.pick(lambda value: value.rank and max(value.shape[0]) < 20)
    return repeat(d, sequence, [d.pick() for _ in range(d.rng.randint(1, 2))], step)


def unrolled(d: Draft) -> list[Value]:
    """The same random step for each element, written out, as a traced loop is."""
    need(d.depth == 0)
    sequence, axis = d.with_axis(lambda size: is_fixed(size) and 2 < size[0] < 13)
    state, seed, shape = d.pick(), d.rng.getrandbits(32), replaced(sequence.shape, axis)
    outputs = []
    for position in range(sequence.shape[axis][0])[:: d.rng.choice([1, -1])]:
        step = Draft(random.Random(seed), d.ports, operators.STEPS)
        step.values = [*d.values, Value(d.op("Gather", sequence.name, position, axis=axis), shape), state]
        step.grow(step.rng.randint(1, 4))
        state = Value(d.op("Tanh", d.op("Mul", shaped_like(step, state), d.real(0.3))), state.shape)
        outputs.append(d.op("Unsqueeze", state.name, [0]))
    return [state, Value(d.op("Concat", *outputs, axis=0), [sequence.shape[axis], *state.shape])]


def is_sequence(x: Value) -> bool:
    return x.rank == 3 and is_fixed(x.shape[2]) and 0 < x.shape[2][0] < 200 and min(x.shape[1]) > 0


def cell_on(d: Draft, x: Value, width: int) -> list[Value]:
    """A made-up gated cell, whose gates come from one product or from several."""

    def project(body: Draft, value: Value, count: int) -> list[str]:
        depth = value.shape[-1][0]
        if count > 1 and d.chance(0.5):
            whole = body.op("MatMul", value.name, body.weights(depth, count * width, depth=2 * depth))
            return body.builder.ops(count, "Split", whole, axis=1, num_outputs=count)
        return [body.op("MatMul", value.name, body.weights(depth, width, depth=2 * depth)) for _ in range(count)]

    def step(body: Draft, element: Value, states: list[Value]) -> list[Value]:
        count = d.rng.randint(1, 5)
        pairs = zip(project(body, element, count), project(body, states[0], count), strict=True)
        gates = [body.op("Add", *pair) for pair in pairs]
        following, mixed = [], body.op("Tanh", gates.pop())
        for state in states[::-1]:
            while gates and d.chance(0.8):
                share = body.op("Sigmoid", gates.pop())
                kept = body.op("Mul", share, body.op("Sub", state.name, mixed))
                mixed = body.op("Add", mixed, kept) if d.chance(0.7) else body.op("Mul", share, mixed)
            if d.chance(0.1):
                mixed = project(body, Value(mixed, state.shape), 1)[0]
            following.append(Value(mixed, state.shape))
        return [*following[::-1], d.rng.choice([*following, Value(activation(body, mixed), states[0].shape)])]

    return repeat(d, x, [d.input([x.shape[1], fixed(width)]) for _ in range(d.rng.randint(1, 2))], step)


def layer_on(d: Draft, x: Value, width: int) -> list[Value]:
    need(d.ports.dtype is np.float32 and min(x.shape[0]))
    kind, gates = d.rng.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction, (steps, rows, depth), numbers = (
        d.rng.choice(["forward", "reverse", "bidirectional"]),
        x.shape,
        d.numbers(),
    )
    count, states = 1 + (direction == "bidirectional"), 1 + (kind == "LSTM")
    state = [fixed(count), rows, fixed(width)]
    inputs = [
        d.weights(count, gates * width, depth[0], depth=depth[0]),
        d.weights(count, gates * width, width, depth=width),
        d.weights(count, 2 * gates * width) if d.chance(0.7) else None,
        d.feed([rows], np.int32, lambda feed, at: numbers.integers(1, steps[feed] + 1, at)) if d.chance(0.6) else None,
        *(d.input(state).name if d.chance(0.5) else None for _ in range(states)),
        *([d.weights(count, 3 * width, depth=4)] if kind == "LSTM" and d.chance(0.2) else []),
    ]
    given: dict[str, Any] = {"linear_before_reset": d.rng.randrange(2)} if kind == "GRU" else {}
    every, *last = d.builder.ops(1 + states, kind, x.name, *inputs, hidden_size=width, direction=direction, **given)
    joined = d.transpose(Value(every, [steps, *state]), [0, 2, 1, 3])
    joined = d.reshape(joined, [steps, rows, fixed(count * width)], d.sizes_of(x, 0, 2), [count * width])
    return [*(Value(name, state) for name in last), joined]


def recurrence(d: Draft) -> list[Value]:
    need(d.depth < DEEPEST)
    x = d.pick(lambda value: is_sequence(value) and max(value.shape[0]) < 80)
    return d.rng.choice([cell_on, layer_on])(d, x, d.width())


def some_size(d: Draft, *ranges: tuple[int, int]) -> Size:
    sizes = [d.rng.randint(*limits) for limits in ranges]
    return d.dimension(*sizes) if d.chance(0.75) else fixed(sizes[0])


def wide_recurrence(d: Draft) -> list[Value]:
    steps, rows = some_size(d, (2, 12), (9, 20), (1, 3)), some_size(d, (1, 2), (1, 5), (1, 26))
    width = d.rng.choice([640, 644, 650]) if d.chance(0.08) else d.rng.randint(112, 260)
    return d.rng.choice([cell_on, layer_on])(d, d.input([steps, rows, fixed(d.width())]), width)


def long_recurrence(d: Draft) -> list[Value]:
    steps, rows = some_size(d, (30, 320), (9, 40), (1, 9)), some_size(d, (1, 4), (8, 40), (1, 3))
    return d.rng.choice([cell_on, layer_on])(d, d.input([steps, rows, fixed(d.rng.randint(1, 20))]), d.width())


def stacked_recurrences(d: Draft) -> list[Value]:
    """Long enough for threads to run its layers side by side, with any step at all between them."""
    steps, rows = some_size(d, (90, 200), (40, 70), (1, 9)), some_size(d, (1, 2), (3, 8), (1, 3))
    width = d.rng.choice([24, 40, 64])
    x, made = d.input([steps, rows, fixed(width)]), []
    for _ in range(d.rng.randint(2, 4)):
        made += d.rng.choice([cell_on, layer_on])(d, x, width)
        need(is_sequence(made[-1]))
        between = d.grown_from([x, made[-1]], d.rng.randint(0, 3), operators.STEPS)
        x = [value for value in between if is_sequence(value) and value.shape[:2] == [steps, rows]][-1]
    return made


def mirrored_rows(d: Draft) -> list[Value]:
    x = d.pick(lambda value: value.rank > 1)
    flipped = d.op("Slice", x.name, [-1], [-(2**62)], [d.rng.randrange(x.rank)], [-1])
    axis = d.rng.randrange(x.rank)
    shape = replaced(x.shape, axis, each(lambda size: 2 * size, x.shape[axis]))
    need(is_fixed(shape[-1]) and shape[-1][0])
    both, width = d.op("Concat", *d.rng.sample([x.name, flipped], 2), axis=axis), d.width()
    return [
        Value(d.op("MatMul", both, d.weights(shape[-1][0], width, depth=shape[-1][0])), [*shape[:-1], fixed(width)])
    ]


def masked_by_length(d: Draft) -> list[Value]:
    """A product, any steps at all, and a mask along two of the axes."""
    x, width, numbers = d.pick(is_sequence), d.width(), d.numbers()
    weights = d.weights(x.shape[2][0], width, depth=x.shape[2][0])
    keys = Value(d.op("MatMul", x.name, weights), [*x.shape[:2], fixed(width)])
    y = d.grown_from([keys], d.rng.randint(0, 2), operators.STEPS)[-1]
    need(y.rank > 1)
    along, rows = d.rng.sample(range(max(2, y.rank - 1)), 2)
    lengths = d.feed([y.shape[rows]], np.int64, lambda feed, at: numbers.integers(-1, y.shape[along][feed] + 2, at))
    positions = d.op("Range", 0, d.op("Squeeze", d.sizes_of(y, along, along + 1), [0]), 1)
    sides = [
        d.op("Unsqueeze", vector, [other for other in range(y.rank) if other != axis])
        for vector, axis in [(positions, along), (lengths, rows)]
    ]
    condition = d.op(d.rng.choice(["Less", "GreaterOrEqual", "Less", "GreaterOrEqual", "Greater"]), *sides)
    return [Value(d.op("Where", condition, *d.rng.sample([y.name, d.real(-1)], 2)), y.shape)]


def long_attention(d: Draft) -> list[Value]:
    batch = [some_size(d, (1, 3), (1, 3), (1, 2)) for _ in range(d.rng.randint(0, 2))]
    queries, width = some_size(d, (100, 380), (49, 99), (1, 9)), fixed(d.rng.randint(1, 12))
    keys = queries if d.chance(0.6) else some_size(d, (200, 500), (1, 60), (1, 9))
    need(max(product([*batch, queries, keys])) < 500_000)
    shared = [size if d.chance(0.8) else ONE for size in batch]
    q, k, v = d.input([*batch, queries, width]), d.input([*shared, width, keys]), d.input([*shared, keys, width])
    scores = Value(d.op("Mul", d.op("MatMul", q.name, k.name), d.real(0.25)), [*batch, queries, keys])
    if d.chance(0.6):
        scores.name = d.op("Add", scores.name, d.partner(scores.shape).name)
    shares = d.op("Softmax", scores.name) if d.chance(0.8) else d.op("Mul", activation(d, scores.name), d.real(0.01))
    return [Value(d.op("MatMul", shares, v.name), q.shape)]


def wide_layers(d: Draft) -> list[Value]:
    """Deep enough for int8, and for more than one thread."""
    channels, length = fixed(d.rng.randint(32, 130)), some_size(d, (100, 300), (5, 40), (5, 9))
    convolves = d.chance(0.5)
    d.values.append(d.input([ONE, channels, length] if convolves else [length, channels]))
    return windowed(d) if convolves else linear(d)


STEPS: list[Step] = [unrolled, unrolled, branch, branch, loop, loop, recurrence, recurrence, recurrence]
STEPS += [mirrored_rows, masked_by_length]
LARGE_STEPS: list[Step] = [wide_recurrence, long_recurrence, stacked_recurrences, long_attention, wide_layers]
