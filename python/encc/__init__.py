"""Compile ONNX models into libraries, and call those with NumPy arrays.

model = encc.load(encc.compile("encoder.onnx", "encoder.so"))
encoded = model(features=features)["encoded"]
"""

from encc.locations import CHECKOUT_BUILD

if CHECKOUT_BUILD:
    __path__.append(str(CHECKOUT_BUILD / "python"))

from encc.compiler import compile
from encc.errors import CallError, CompileError, CompileWarning, Error, LoadError, Status
from encc.model import Model, load
from encc.ports import Port
from encc.session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
)

__all__ = [
    "CallError", "CompileError", "CompileWarning", "Error", "ExecutionMode", "GraphOptimizationLevel",
    "InferenceSession", "LoadError", "Model", "NodeArg", "Port", "SessionOptions", "Status", "compile",
    "get_available_providers", "load",
]  # fmt: skip
