"""Spoken digit strings from espeak-ng, split so that testing shares neither a voice nor a string with training."""

import io
import random
import subprocess
import wave
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
LONGEST = 8
ACCENTS = ["en-gb", "en-us", "en-gb-scotland", "en-gb-x-gbclan", "en-gb-x-rp", "en-gb-x-gbcwmd", "en-029", "en-us-nyc"]
TRAINING_VOICES = """
    Alex Alicia Andrea Andy Denis Diogo Gene Gene2 Henrique Hugo Jacky Lee Marco Michael Mike Nguyen Storm adam anika
    announcer antonio aunty belinda benjamin boris caleb croak david ed edward edward2 f1 f2 f3 f5 grandma grandpa
    gustave iven iven2 iven3 iven4 klatt klatt2 klatt3 klatt4 m1 m2 m3 m4 m6 m8 marcelo max michel miguel norbert pablo
    pedro rob robert sandro shelby steph steph2 steph3 victor zac
"""
TEST_VOICES = "Annie Mario f4 john linda m5 m7 paul quincy travis"


class Recording(NamedTuple):
    digits: list[int]
    samples: NDArray[np.int16]
    rate: int


def kept_for_testing(digits: list[int]) -> bool:
    """One in eight strings of three digits or more. There are too few shorter ones to spare any."""
    return len(digits) >= 3 and zlib.crc32(bytes(digits)) % 8 == 0


def draw_digits(chance: random.Random, testing: bool) -> list[int]:
    count = chance.randint(3 if testing else 1, LONGEST)
    while True:
        digits = [chance.randrange(10) for _ in range(count)]
        for i in range(1, count):
            # Attention finds a repeated digit hardest, so training hears more of them.
            if not testing and chance.random() < 0.1:
                digits[i] = digits[i - 1]
        if kept_for_testing(digits) == testing:
            return digits


def record(chance: random.Random, testing: bool) -> Recording:
    """A random string in a random voice, accent, speed and pitch."""
    digits = draw_digits(chance, testing)
    voice = chance.choice(ACCENTS) + "+" + chance.choice((TEST_VOICES if testing else TRAINING_VOICES).split())
    text = " ".join(WORDS[digit] + ("," if chance.random() < 0.08 else "") for digit in digits)
    manner = ["-s", str(chance.randint(130, 230)), "-p", str(chance.randint(25, 75)), "-g", chance.choice("00014")]
    spoken = subprocess.run(["espeak-ng", "--stdout", "-v", voice, *manner, text], capture_output=True, check=True)
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(len(spoken.stdout)), "<i2")
        return Recording(digits, samples, file.getframerate())
