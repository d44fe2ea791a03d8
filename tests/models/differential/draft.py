"""A random graph in the making.

A model is made for a few feeds at once, and a size is the tuple of its values under them. So no shape is ever inferred
symbolically here, and a node is valid if it is so under each feed.
"""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.builder import Array, Builder

FEEDS = 3
MOST_ELEMENTS = 40_000

Size = tuple[int, ...]
Shape = list[Size]


class UnfitError(Exception):
    """A step does not suit the values that it drew. Its nodes are taken back."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def fixed(size: int) -> Size:
    return (size,) * FEEDS


ONE = fixed(1)


def is_fixed(size: Size) -> bool:
    return len(set(size)) == 1


def each(function: Callable[..., int], *sizes: Size) -> Size:
    return tuple(map(function, *sizes))


def product(shape: Sequence[Size]) -> Size:
    return tuple(math.prod(size[feed] for size in shape) for feed in range(FEEDS))


def replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


@dataclass
class Value:
    """A floating-point tensor. Only an exact one, which no order of operations rounds, meets a step function."""

    name: str
    shape: Shape
    exact: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass
class Ports:
    """What a graph shares with its subgraphs."""

    builder: Builder
    dtype: type
    dimensions: dict[Size, str] = field(default_factory=dict)
    feeds: list[dict[str, Array]] = field(default_factory=lambda: [{} for _ in range(FEEDS)])


class Draft:
    def __init__(self, rng: random.Random, ports: Ports, steps: Sequence[Step], outer: Draft | None = None) -> None:
        self.rng, self.ports, self.steps = rng, ports, steps
        self.builder: Builder = outer.builder.subgraph() if outer else ports.builder
        self.values: list[Value] = list(outer.values) if outer else []
        self.depth: int = outer.depth + 1 if outer else 0
        self.measures = False  # whether some size here depends on values
        self.op = self.builder.op

    def body(self) -> Draft:
        return Draft(self.rng, self.ports, self.steps, self)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def numbers(self) -> np.random.Generator:
        return np.random.default_rng(self.rng.getrandbits(32))

    def width(self) -> int:
        return self.rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 12, 15, 16, 17, 24, 33, 48, 70])

    def dimension(self, *sizes: int) -> Size:
        if not is_fixed(sizes):
            self.ports.dimensions.setdefault(sizes, f"n{len(self.ports.dimensions)}")
        return sizes

    def size(self) -> Size:
        if self.chance(0.6):
            return fixed(self.width())
        if self.ports.dimensions and self.chance(0.6):
            return self.rng.choice(list(self.ports.dimensions))
        return self.dimension(self.rng.randint(2, 9), self.width(), self.rng.choice([0, 1, 1, 2, 3, 19]))

    def feed(self, shape: Shape, dtype: type, make: Callable[[int, list[int]], Any]) -> str:
        """An input of the model. `make` takes the number of a feed, and the shape under it."""
        name = f"x{len(self.ports.builder.graph.input)}"
        declared = [size[0] if is_fixed(size) else self.ports.dimensions.get(size) for size in shape]
        for number, feed in enumerate(self.ports.feeds):
            feed[name] = np.asarray(make(number, [size[number] for size in shape]), dtype)
        return self.ports.builder.input(name, declared, dtype)

    def input(self, shape: Shape, most: int = MOST_ELEMENTS) -> Value:
        need(max(product(shape)) <= most)
        numbers = self.numbers()
        return Value(self.feed(shape, self.ports.dtype, lambda _, at: numbers.integers(-32, 33, at) / 16), shape, True)

    def real(self, value: Any) -> str:
        return self.builder.constant(value, self.ports.dtype)

    def weights(self, *shape: int, depth: int = 1) -> str:
        """Scaled so that a sum of `depth` products stays near 1. Some fit float16 exactly."""
        values = (self.numbers().random(shape, np.float32) - 0.5) * (2.5 / math.sqrt(max(depth, 1)))
        return self.real(np.float16(values) if self.chance(0.15) else values)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """Mostly a recent value, so that chains form."""
        values = [value for value in self.values if suits(value)]
        need(values)
        return values[max(-len(values), -1 - int(self.rng.expovariate(0.8)))]

    def with_axis(self, suits: Callable[[Size], object] = lambda _: True) -> tuple[Value, int]:
        x = self.pick(lambda value: any(map(suits, value.shape)))
        return x, self.rng.choice([axis for axis, size in enumerate(x.shape) if suits(size)])

    def partner(self, shape: Shape) -> Value:
        """A value that broadcasts to the shape: an earlier one, a constant or a new input."""

        def broadcasts(value: Value) -> bool:
            pairs = zip(value.shape[::-1], shape[::-1], strict=False)
            return value.rank <= len(shape) and all(size in (ONE, whole) for size, whole in pairs)

        if self.chance(0.55) and any(map(broadcasts, self.values)):
            return self.pick(broadcasts)
        part = [size if self.chance(0.7) else ONE for size in shape[self.rng.randint(0, len(shape)) :]]
        if self.chance(0.4):
            return self.input(
                [(size[0], 1, size[2]) if self.chance(0.15) and not is_fixed(size) else size for size in part]
            )
        sizes = [size[0] if is_fixed(size) else 1 for size in part]
        return Value(self.real(self.numbers().integers(-24, 25, sizes) / 16), [fixed(size) for size in sizes], True)

    def sizes_of(self, x: Value, first: int, end: int) -> str:
        """Those sizes as a vector, which is computed unless they are fixed."""
        if all(map(is_fixed, x.shape[first:end])) and self.chance(0.7):
            return self.builder.constant([size[0] for size in x.shape[first:end]], np.int64)
        return self.op("Shape", x.name, start=first, end=end)

    def reshape(self, x: Value, shape: Shape, *parts: str | list[int]) -> Value:
        return Value(self.op("Reshape", x.name, self.op("Concat", *parts, axis=0), allowzero=1), shape, x.exact)

    def transpose(self, x: Value, order: list[int]) -> Value:
        return Value(self.op("Transpose", x.name, perm=order), [x.shape[axis] for axis in order], x.exact)

    def grow(self, count: int, steps: Sequence[Step] = ()) -> None:
        graph = self.builder.graph
        for _ in range(20 * count):
            nodes, constants = len(graph.node), len(graph.initializer)
            try:
                made = self.rng.choice(steps or self.steps)(self)
                need(steps or all(max(product(x.shape)) <= MOST_ELEMENTS and x.rank <= 6 for x in made))
            except UnfitError:
                del graph.node[nodes:], graph.initializer[constants:]
                continue
            self.values += made
            if not (count := count - 1):
                return

    def grown_from(self, values: list[Value], count: int, steps: Sequence[Step]) -> list[Value]:
        """Those values, and what some steps make of them alone. Later steps see none of it."""
        aside = copy.copy(self)
        aside.values, aside.steps = list(values), steps
        aside.grow(count)
        self.measures = aside.measures
        return aside.values


Step = Callable[[Draft], list[Value]]
