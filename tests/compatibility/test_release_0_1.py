"""What release 0.1 promised. Later releases add files beside these, and change none of them."""

from pathlib import Path

import numpy as np
import pytest

from harness import Builder, compile_model, encc, save, tool

HERE = Path(__file__).parent


def test_an_old_program_runs_old_ir(tmp_path):
    tool("cc", HERE / "caller_0_1.c", "-ldl", cwd=tmp_path)
    assert tool(tmp_path / "a.out", compile_model(HERE / "model_0_1.ir")).stdout.splitlines() == [
        "x type 1 flags 0: time=-1 batch=-1 2=2",
        "y type 1 flags 0: time=-1 batch=-1 2=2",
        "last type 1 flags 0: batch=-1 2=2",
        "threads 2 capacities 24 8",
        "1 2 5 3 8 1, 8 1",
        "status 3",
    ]


@pytest.mark.parametrize(
    ("lines", "written"),
    [
        (["m.onnx -o m.so", "inspect m.so", "run m.so -i x=x.npy -i gain=gain.npy -o out"], ["out/y.npy"]),
        (["m.onnx -o m.so --target native --profile", "bench m.so --threads 2 --size time=3 --seconds 0.01"], ["m.so"]),
        (["m.onnx -o m.a --target x86-64 --name old --header m.h --dim batch=1 --set gain=2"], ["m.a", "m.h"]),
        (["m.onnx -o m.o --target x86-64-v3 --shape x=5x1x4 --outputs y --weights f16 --max-trips 9"], ["m.o"]),
        (["m.onnx -o m.so --target x86-64-v4 --weights int8 --keep-float cell --set gain=time"], ["m.so"]),
        (["m.onnx -o m.so --target aarch64 --check-finite --clamp-state 20"], ["m.so"]),
        (["m.onnx -o m.so --target native --stream time --dim batch=1 --set gain=1"], ["m.so"]),
        (["m.onnx --emit ir -o m.ir --stream time --stream-multiple 2 --dim batch=1"], ["m.ir"]),
        ([f"m.onnx --emit {view} -o m.{view}" for view in ("ir", "dot", "html")], ["m.ir", "m.dot", "m.html"]),
        ([f"m.onnx --target native --emit {view} -o m.{view}" for view in ("llvm", "asm")], ["m.llvm", "m.asm"]),
        (["m.onnx --emit ir --dump-ir ir", "opt ir/00-import.ir --passes simplify,hoist -o m.ir"], ["m.ir"]),
        (["inspect m.onnx", "check m.onnx -i x=x.npy --seed 1 --tolerance 1e-4", "--help", "--version"], []),
    ],
)
def test_old_command_lines(tmp_path, lines, written):
    g = Builder()
    x = g.op("Mul", g.input("x", ["time", "batch", 4]), g.input("gain", []))
    g.output(g.op("RNN", x, g.weights(1, 4, 4), g.weights(1, 4, 4), hidden_size=4, name="cell"), name="y")
    (tmp_path / "m.onnx").write_bytes(save(g).read_bytes())
    np.save(tmp_path / "x.npy", np.ones((5, 1, 4), np.float32))
    np.save(tmp_path / "gain.npy", np.float32(2))
    for line in lines:
        encc(*line.split(), cwd=tmp_path)
    assert all((tmp_path / name).stat().st_size for name in written)
