"""Procedural stand-ins for a generator: a shape that hops through a landscape and is heard landing."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamav_utils.generation.streaming import Chunk
from streamav_utils.generation.toy_world import FPS, RATE, World, ambience, draw, impact_sound

_FIRST_CHUNK, _NEXT_CHUNK = 9, 12
_SAMPLES = RATE // FPS
_DRIFT_ONSET_FRAMES = 3 * FPS
_GLITCHES = ("freeze", "black", "freeze", "flash")


@dataclass
class ToyGenerator:
    """A `StreamingGenerator` drawn by rules, with no model. Its faults are put there on purpose.

    With `drift`, the scene and subject mutate, noise grows and the sound falls behind. With
    `glitches`, some chunks open frozen, black or with a flash, and their sound drops out or clicks.
    It takes up each new prompt `delay_s` late.
    """

    drift: bool = False
    glitches: bool = False
    delay_s: float = 0.0
    fps: float = FPS
    sample_rate: int = RATE

    def update(self, prompt: str) -> None:
        self._waiting.append((self._frame + round(self.delay_s * FPS), prompt))

    def stream(self, prompt: str, seed: int, **references: Path) -> Iterator[Chunk]:
        self._waiting: list[tuple[int, str]] = []
        self._frame = 0
        moments = self._moments(World().following(prompt), random.Random(f"{seed} {prompt}"))
        faults, kinds = random.Random(f"faults {seed} {prompt}"), itertools.cycle(_GLITCHES)
        next_glitch, last = faults.randint(3, 5), None
        for index in itertools.count():
            pictures, sounds = zip(
                *itertools.islice(moments, _NEXT_CHUNK if index else _FIRST_CHUNK), strict=True
            )
            frames, sound = np.stack(pictures), np.concatenate(sounds)
            if self.glitches and index == next_glitch:
                _spoil(next(kinds), frames, sound, last)
                next_glitch += faults.randint(3, 6)
            last = frames[-1]
            yield Chunk(frames, sound)

    def _moments(self, world: World, rng: random.Random) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each frame with its sound."""
        camera, ringing = rng.randrange(1000), np.zeros(2 * RATE)
        for frame, (height, speed, lands) in enumerate(_hops(rng)):
            while self._waiting and self._waiting[0][0] <= frame:
                world = world.following(self._waiting.pop(0)[1])
            decay = max(0, frame - _DRIFT_ONSET_FRAMES) * 5 // 8 if self.drift else 0
            camera += speed
            if lands:
                lag = min(decay, 256) * RATE // 640
                ringing[lag : lag + RATE] += impact_sound(world.impact, frame % 13 - 6)
            sound = ringing[:_SAMPLES] + ambience(world, frame * _SAMPLES + np.arange(_SAMPLES), decay)
            ringing = np.concatenate([ringing[_SAMPLES:], np.zeros(_SAMPLES)])
            self._frame = frame + 1
            yield draw(world, frame, camera, height, decay), sound


def _hops(rng: random.Random) -> Iterator[tuple[int, int, bool]]:
    """Each frame's height, camera speed and whether it is a landing. Hops come at irregular times."""
    while True:
        rest, rise, fall, top = (
            rng.randint(2, 14),
            rng.randint(5, 10),
            rng.randint(3, 5),
            rng.randint(60, 100),
        )
        yield from [(0, 2, False)] * rest
        for step in range(1, rise + 1):
            yield top * step * step * (3 * rise - 2 * step) // rise**3, 2 + 2 * step // rise, False
        for step in range(1, fall + 1):
            yield top - top * step * step // fall**2, 4 + step, step == fall


def _spoil(kind: str, frames: np.ndarray, sound: np.ndarray, last: np.ndarray | None) -> None:
    if kind == "freeze":
        frames[:], sound[:] = last, 0
    elif kind == "black":
        frames[:4], sound[: 4 * _SAMPLES] = 0, 0
    else:
        frames[:2], frames[2:4] = 255, frames[2:4] // 3
        sound[:8] = 0.98
