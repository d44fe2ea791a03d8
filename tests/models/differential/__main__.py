"""Tries many random models, and saves those that fail with their feeds."""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx

from differential.cases import Case, feeds_of, generate, shrink
from differential.judge import Verdict, judge


def keep(case: Case, verdict: Verdict, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    for index, feed in enumerate(feeds_of(case)):
        for name, array in feed.items():
            np.save(folder / f"{name}.{index}.npy", array)
    lines = [" ".join(["--target", case.target, *case.flags]), verdict.message, onnx.printer.to_text(case.model.graph)]
    (folder / "report.txt").write_text("\n".join(lines))


def shrunk(case: Case, verdict: Verdict) -> Case:
    return shrink(case, lambda smaller: judge(smaller).stage == verdict.stage)


def main() -> int:
    parser = argparse.ArgumentParser(prog="differential", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--shrink", action="store_true", help="make each failing model as small as it will go")
    parser.add_argument("--folder", type=Path, default=Path("build/differential"), help="where failures go")
    options, failures = parser.parse_args(), 0
    for tried, seed in enumerate(range(options.first, options.first + options.count), 1):
        case = generate(seed)
        verdict = judge(case)
        if verdict.stage:
            if options.shrink:
                case = shrunk(case, verdict)
                verdict = judge(case)
            failures += 1
            keep(case, verdict, options.folder / str(seed))
            print(f"seed {seed}: {verdict.stage}: {verdict.message.strip().splitlines()[-1][:300]}", flush=True)
        if tried % 100 == 0 or tried == options.count:
            print(f"{tried} models, {failures} failed", flush=True)
    return int(failures > 0)


sys.exit(main())
