"""Encodes a folder of recordings on Dask: RECORDINGS/a/b.wav becomes OUTPUT/a/b.wav.npz.

A result appears by a rename once it is whole, so the results themselves say what is left to do, and running the same
command again resumes. The model reaches the workers as a pickle: they need neither its file nor the compiler.
"""

import argparse
import contextlib
import hashlib
import itertools
import logging
import os
import re
import signal
import sys
import uuid
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from distributed import Client, KilledWorker, LocalCluster, WorkerPlugin, as_completed, get_worker
from numpy.typing import NDArray
from tqdm import tqdm

import encc

SUFFIXES = {".wav", ".flac", ".ogg", ".mp3"}
RATE, WINDOW, HOP = 16000, 400, 160
BLOCK = 1 << 20  # samples
TASKS_AT_ONCE = 1000  # keeps the scheduler's memory independent of the corpus
UNKNOWN_LENGTH = 0x7FFF0000  # programs that write a WAV file to a pipe declare at least this many bytes


class Unreadable(Exception):
    """The fault lies with one recording."""


def read_samples(sound: soundfile.SoundFile) -> NDArray[np.float32]:
    """A block at a time, since a header may declare any length, or none."""
    blocks = [sound.read(BLOCK, dtype="float32", always_2d=True)]
    while len(blocks[-1]) == BLOCK:
        blocks.append(sound.read(BLOCK, dtype="float32", always_2d=True))
    return np.concatenate(blocks)


def read_recording(path: Path) -> NDArray[np.float32]:
    try:
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            rate, log, samples = sound.samplerate, sound.extra_info, read_samples(sound)
    except soundfile.LibsndfileError as error:
        raise Unreadable(error.error_string) from error
    except OSError as error:
        raise Unreadable(error.strerror) from error
    # libsndfile reads what there is of a truncated WAV file, and only notes it in its log.
    if (cut := re.search(r"^data : (\d+) \(should be (\d+)\)", log, re.MULTILINE)) and int(cut[1]) < UNKNOWN_LENGTH:
        raise Unreadable(f"truncated: expected {cut[1]} bytes of samples, got {cut[2]}")
    if rate != RATE:
        raise Unreadable(f"expected {RATE} samples a second, got {rate}")
    if len(samples) < WINDOW:
        raise Unreadable(f"expected at least {WINDOW} samples, got {len(samples)}")
    if not np.isfinite(samples).all():
        raise Unreadable("some samples are NaN or infinite")
    return np.asarray(samples.mean(axis=1))


def log_mel(samples: NDArray[np.float32], bands: int) -> NDArray[np.float32]:
    """[time, bands]. Replace this with the features that your model was trained on."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW))) ** 2
    mels = np.log1p(np.fft.rfftfreq(WINDOW, 1 / RATE) / 700)
    triangles = np.maximum(0, 1 - np.abs(mels[:, None] / mels[-1] * (bands + 1) - np.arange(1, bands + 1)))
    return np.asarray(np.log(power @ triangles + 1e-6), np.float32)


class Encoder(WorkerPlugin):
    """Dask hands a plugin to each worker once, also to one that joins later."""

    def __init__(self, model: encc.Model) -> None:
        self.model = model


def encode(recording: Path, result: Path, plugin: str) -> str | None:
    """Runs on a worker. Returns what is wrong with the recording, if anything."""
    encoder = get_worker().plugins.get(plugin)
    if not isinstance(encoder, Encoder):  # a task may start before its cancellation arrives
        return "the run has ended"
    (port,) = encoder.model.inputs
    try:
        features = log_mel(read_recording(recording), int(port.shape[2]))
        outputs: dict[str, Any] = encoder.model({port.name: features[None]})
    except (Unreadable, encc.CallError) as error:
        return str(error)
    except MemoryError:
        return "it is too long for a worker's memory"
    result.parent.mkdir(parents=True, exist_ok=True)
    partial = result.with_name(f".{uuid.uuid4().hex}.partial")
    with partial.open("wb") as file:
        np.savez(file, **outputs)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(result)
    return None


def encode_all(
    client: Client, model: encc.Model, jobs: dict[Path, Path]
) -> Generator[tuple[Path, str | None], None, None]:
    """Yields each recording as it ends, with its fault. Any other error, such as a full disk, stops the run."""
    plugin = f"encoder-{uuid.uuid4().hex}"
    client.register_plugin(Encoder(model), name=plugin)
    waiting, running, finished = iter(jobs.items()), {}, as_completed()

    def submit(count: int) -> None:
        for recording, result in itertools.islice(waiting, count):
            future = client.submit(encode, recording, result, plugin)
            running[future] = recording
            finished.add(future)

    try:
        submit(TASKS_AT_ONCE)
        for future in finished:
            submit(1)
            try:
                fault = future.result()
            except KilledWorker:
                fault = "workers died on it, perhaps for lack of memory"
            yield running.pop(future), fault
    finally:
        client.cancel(list(running))
        client.unregister_worker_plugin(plugin)


def claim_folder(output: Path, model: encc.Model) -> None:
    """Resuming must not mix two models' results."""
    digest, record = hashlib.sha256(model.to_bytes()).hexdigest(), output / "model.sha256"
    output.mkdir(parents=True, exist_ok=True)
    if record.exists() and record.read_text().strip() not in ("", digest):
        sys.exit(f"{output} holds the results of another model. Choose a new folder")
    record.write_text(digest + "\n")


def load_encoder(path: Path) -> encc.Model:
    model = encc.load(path)
    if len(model.inputs) != 1 or len(shape := model.inputs[0].shape) != 3 or not isinstance(shape[2], int):
        sys.exit(f"{path}: expected one input of shape [batch, time, bands], got {model.inputs}")
    return model


def start_cluster(workers: int | None) -> LocalCluster:
    """The workers inherit ignoring Ctrl-C, and so leave it to this process to stop them in order."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        )
    finally:
        signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    with (
        contextlib.nullcontext(scheduler) if scheduler else start_cluster(workers) as cluster,
        Client(cluster) as client,
    ):
        yield client


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Encodes a folder of recordings on Dask. Run it again to resume.")
    parser.add_argument("library", type=Path, help="an encoder that encc compiled, from [batch, time, bands]")
    parser.add_argument("recordings", type=Path, help="a folder, searched with its subfolders")
    parser.add_argument("output", type=Path, help="the folder for the results")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--scheduler", help="the address of a cluster whose workers see both folders")
    where.add_argument("--workers", type=int, help="the size of the local cluster; one for each processor by default")
    arguments = parser.parse_args()
    if arguments.workers is not None and arguments.workers < 1:
        parser.error("--workers: expected at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    source, output = arguments.recordings.resolve(), arguments.output.resolve()
    recordings = sorted(path for path in source.rglob("*") if path.suffix.lower() in SUFFIXES and not path.is_dir())
    if not recordings:
        sys.exit(f"{source}: found no file that ends in {', '.join(sorted(SUFFIXES))}")
    model = load_encoder(arguments.library)
    claim_folder(output, model)
    results = {path: output / f"{path.relative_to(source)}.npz" for path in recordings}
    jobs = {path: result for path, result in results.items() if not result.exists()}
    earlier, faults = len(recordings) - len(jobs), 0
    if jobs:
        with (
            connect(arguments.scheduler, arguments.workers) as client,
            contextlib.closing(encode_all(client, model, jobs)) as endings,
        ):
            for recording, fault in tqdm(endings, total=len(recordings), initial=earlier, unit="file"):
                if fault is not None:
                    faults += 1
                    tqdm.write(f"{recording}: {fault}", file=sys.stderr)
    for partial in output.rglob(".*.partial"):
        partial.unlink(missing_ok=True)
    print(f"{len(jobs) - faults} encoded, {earlier} done earlier, {faults} unreadable")
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (encc.Error, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        sys.exit(130)
