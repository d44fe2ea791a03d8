"""A model of many small cases: `g.Relu("x")` adds a node, and its results become outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from harness import Builder, Feed, check
from harness.builder import Array


def integers(low: int, high: int, *shape: int) -> Array:
    return np.random.default_rng(shape).integers(low, high, shape)


def numpy_type(name: str) -> np.dtype[Any]:
    """For a name such as "f32"."""
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


class Nodes(Builder):
    def __init__(self, opset: int = 19, /, **inputs: tuple[Any, ...]) -> None:
        """An input is its element type, then its sizes."""
        super().__init__(opset)
        for name, (dtype, *shape) in inputs.items():
            self.input(name, shape, numpy_type(dtype))

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return partial(self.case, kind)

    def case(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        results = self.ops(outputs, kind, *inputs, **attributes)
        self.output(*results)
        return results[0] if outputs == 1 else results

    def agree(
        self, feeds: Iterable[Mapping[str, Any]], expected: Callable[[Feed], Sequence[Array]] | None = None
    ) -> None:
        check(self, *({name: np.asarray(value) for name, value in feed.items()} for feed in feeds), expected=expected)
