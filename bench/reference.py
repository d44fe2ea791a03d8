"""One run of a row in ONNX Runtime with its rewrites off. It gives the answer that every entrant must agree with, and
a trace of the operators' shapes, from which the work is counted without asking encc."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import onnxruntime_session
from bench.files import CACHE, identity, made_once, onnx_file
from bench.machine import Machine
from bench.rows import Row
from encc.ports import Array

FLOAT_BYTES = 4


@dataclass(frozen=True)
class Reference:
    outputs: list[Array]
    # For each product: its operations, the bytes of its weights, and over how many dependent steps it uses them.
    products: list[tuple[float, float, float]]


def shapes_in(listed: list[dict[str, list[int]]]) -> list[list[int]]:
    return [shape for typed in listed for shape in typed.values()]


def products_of(event: dict[str, Any], valid_share: float) -> Iterator[tuple[float, float, float]]:
    operator, weight_bytes = event["op_name"], float(event["parameter_size"])
    inputs, outputs = shapes_in(event["input_type_shape"]), shapes_in(event["output_type_shape"])
    if operator in ("MatMul", "Gemm"):
        yield 2 * prod(outputs[0]) * inputs[0][-1], weight_bytes, 1
    elif operator == "Conv":
        yield 2 * prod(outputs[0]) * prod(inputs[1][1:]), weight_bytes, 1
    elif operator in ("LSTM", "GRU"):
        (steps, batch, _), (directions, gates, features), (_, _, width) = inputs[:3]
        for depth, uses in [(features, 1), (width, steps)] * directions:
            yield 2 * steps * batch * valid_share * gates * depth, FLOAT_BYTES * gates * depth, uses


def trace(row: Row, path: Path) -> None:
    import onnxruntime

    feed = row.feed()
    plain = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        settings = {"graph_optimization_level": plain, "enable_profiling": True, "profile_file_prefix": f"{folder}/t"}
        session = onnxruntime_session(onnx_file(row.model), intra_op_num_threads=1, **settings)
        outputs = session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_text())
    valid_share = float(feed["lengths"].mean()) / row.length if "lengths" in feed else 1
    calls = [event["args"] for event in events if "input_type_shape" in event["args"]]
    np.savez(path, *outputs, products=[product for call in calls for product in products_of(call, valid_share)])


def reference_of(row: Row) -> Reference:
    inputs = b"".join(array.tobytes() for array in row.feed().values())
    source = identity(onnx_file(row.model)) + Path(__file__).read_bytes() + inputs
    path = CACHE / "references" / f"{row.model.name}-{row.batch}x{row.length}.npz"
    with np.load(made_once(path, source, lambda path: trace(row, path))) as saved:
        return Reference([saved[f"arr_{i}"] for i in range(len(saved) - 1)], saved["products"].tolist())


def least_seconds(row: Row, reference: Reference, machine: Machine) -> float:
    """Each product takes as long as its arithmetic or the reading of its weights, whichever is longer. Weights come
    once from where the whole model fits. A recurrence reads its own again, at best every second step."""

    def rereading(weight_bytes: float, steps: float) -> float:
        return (steps - 1) // 2 * weight_bytes / machine.bandwidth(weight_bytes)

    if row.loop_weights:  # the trace repeats the weights for each step
        arithmetic = sum(operations for operations, _, _ in reference.products) / machine.peak
        return max(arithmetic, rereading(FLOAT_BYTES * row.loop_weights, row.length))
    first = machine.bandwidth(sum(weight_bytes for _, weight_bytes, _ in reference.products))
    return sum(
        max(operations / machine.peak, weight_bytes / first + rereading(weight_bytes, steps))
        for operations, weight_bytes, steps in reference.products
    )
