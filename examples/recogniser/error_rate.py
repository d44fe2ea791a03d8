"""Measures the C recogniser on digit strings and voices that training never heard. Needs espeak-ng."""

import argparse
import pathlib
import random
import subprocess
import tempfile
import wave

import numpy as np
import voices


def edit_distance(said: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for i, word in enumerate(said, 1):
        above, row = row, [i]
        for j, other in enumerate(heard):
            row.append(min(above[j] + (word != other), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def write_wav(path: str, recording: voices.Recording, rate: int | None) -> None:
    samples = recording.samples
    if rate:
        resampled = np.fft.irfft(np.fft.rfft(samples), len(samples) * rate // recording.rate) * rate / recording.rate
        samples = resampled.round().clip(-32768, 32767).astype(np.int16)
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, rate or recording.rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recogniser", type=pathlib.Path, help="the program")
    parser.add_argument("model", type=pathlib.Path, help="the folder that digits.pt was converted into")
    parser.add_argument("--strings", type=int, default=500)
    parser.add_argument("--rate", type=int, help="store the recordings at this sample rate, not at espeak-ng's")
    arguments = parser.parse_args()

    chance = random.Random(2)
    recordings = [voices.record(chance, testing=True) for _ in range(arguments.strings)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{index}.wav" for index in range(len(recordings))]
        for path, recording in zip(paths, recordings, strict=True):
            write_wav(path, recording, arguments.rate)
        output = subprocess.check_output([arguments.recogniser.resolve(), arguments.model, *paths], text=True)

    strings = [[voices.WORDS[digit] for digit in recording.digits] for recording in recordings]
    errors = [edit_distance(said, line.split()) for said, line in zip(strings, output.splitlines(), strict=True)]
    words, wrong = sum(map(len, strings)), sum(map(bool, errors))
    print(f"word error rate {sum(errors) / words:.2%}: {sum(errors)} errors in {words} words")
    print(f"strings with an error {wrong / len(strings):.2%}: {wrong} of {len(strings)}")


if __name__ == "__main__":
    main()
