"""Procedural stand-ins for a generator: a shape that hops through a landscape and is heard landing.

Pictures use integer arithmetic only, so that they are the same on every machine.
"""

import itertools
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from streamav_utils.generation.streaming import Chunk

_FIRST_CHUNK, _NEXT_CHUNK = 9, 12
_GLITCHES = ("freeze", "black", "freeze", "flash")

WIDTH, HEIGHT, GROUND = 320, 192, 160
FPS, RATE = 16, 16000
RADIUS = 24
_SAMPLES = RATE // FPS
_DRIFT_ONSET_FRAMES = 3 * FPS

_LOOP = 1280
COLOURS = {"red": (220, 40, 40), "blue": (40, 80, 230), "yellow": (250, 215, 40), "purple": (160, 60, 200)}
# Sky, hills, ground, plants.
_SCENES = {
    "meadow": ((120, 180, 240), (70, 130, 100), (100, 160, 60), (20, 80, 40)),
    "desert": ((170, 205, 235), (175, 105, 65), (220, 180, 110), (50, 105, 55)),
}
# Partials as (hertz, decay seconds).
_IMPACTS = {
    "knock": ((190, 0.05), (470, 0.03), (1150, 0.015)),
    "bell": ((880, 0.22), (1760, 0.14), (2430, 0.08)),
    "drum": ((85, 0.12), (140, 0.07), (320, 0.03)),
}


@dataclass(frozen=True)
class _World:
    """What a prompt can change in the toy's picture and sound."""

    colour: str = "red"
    previous_colour: str = "red"
    shape: str = "ball"
    scene: str = "meadow"
    impact: str = "knock"
    rain: bool = False
    hum: bool = False

    def following(self, prompt: str) -> "_World":
        """Return the world after a prompt. Words that it does not know change nothing."""
        text = prompt.lower()

        def named(words: Iterable[str], otherwise: str) -> str:
            found = re.findall(rf"\b({'|'.join(words)})s?\b", text)
            return found[-1] if found else otherwise

        def running(word: str, otherwise: bool) -> bool:
            return f"{word} stops" not in text if re.search(rf"\b{word}\b", text) else otherwise

        colour = self.previous_colour if "previous colour" in text else named(COLOURS, self.colour)
        return replace(
            self,
            colour=colour,
            previous_colour=self.colour if colour != self.colour else self.previous_colour,
            shape=named(("ball", "box"), self.shape),
            scene=named(_SCENES, self.scene),
            impact=named(_IMPACTS, self.impact),
            rain=running("rain", self.rain),
            hum=running("hum", self.hum),
        )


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
        moments = self._moments(_World().following(prompt), random.Random(f"{seed} {prompt}"))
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

    def _moments(self, world: _World, rng: random.Random) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each frame with its sound."""
        camera, ringing = rng.randrange(1000), np.zeros(2 * RATE)
        for frame, (height, speed, lands) in enumerate(_hops(rng)):
            while self._waiting and self._waiting[0][0] <= frame:
                world = world.following(self._waiting.pop(0)[1])
            decay = max(0, frame - _DRIFT_ONSET_FRAMES) * 5 // 8 if self.drift else 0
            camera += speed
            if lands:
                lag = min(decay, 256) * RATE // 640
                ringing[lag : lag + RATE] += _impact_sound(world.impact, frame % 13 - 6)
            sound = ringing[:_SAMPLES] + _ambience(world, frame * _SAMPLES + np.arange(_SAMPLES), decay)
            ringing = np.concatenate([ringing[_SAMPLES:], np.zeros(_SAMPLES)])
            self._frame = frame + 1
            yield _draw(world, frame, camera, height, decay), sound


def _hops(rng: random.Random) -> Iterator[tuple[int, int, bool]]:
    """Yield each frame's height, camera speed and whether it is a landing. Hops come at irregular times."""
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
    """Put a glitch at the start of a chunk, in place."""
    if kind == "freeze":
        frames[:], sound[:] = last, 0
    elif kind == "black":
        frames[:4], sound[: 4 * _SAMPLES] = 0, 0
    else:
        frames[:2], frames[2:4] = 255, frames[2:4] // 3
        sound[:8] = 0.98


def _texture(seed: int, cell: int, strength: int) -> np.ndarray:
    """Return smooth (HEIGHT, _LOOP, 1) noise within ±strength that wraps round."""
    coarse = np.random.RandomState(seed).randint(0, 256, (HEIGHT // cell, _LOOP // cell), np.uint8)
    wide = Image.fromarray(np.tile(coarse, 3)).resize((3 * _LOOP, HEIGHT), Image.Resampling.BICUBIC)
    return (np.asarray(wide)[:, _LOOP : 2 * _LOOP, None].astype(np.int16) - 128) * strength // 128


@cache
def _landscape(scene: str) -> np.ndarray:
    sky, hills, ground, plants = _SCENES[scene]
    image = Image.new("RGB", (_LOOP, HEIGHT), sky)
    pen, rng = ImageDraw.Draw(image), np.random.RandomState(1)
    for x in range(0, _LOOP, 80):
        y, peak = int(rng.randint(6, 34)), int(rng.randint(62, 90))
        pen.ellipse((x + 8, y, x + 62, y + 16), (245, 245, 250))
        pen.polygon([(x - 20, 130), (x + 40, peak), (x + 100, 130)], hills)
    pen.rectangle((0, 126, _LOOP, HEIGHT), ground)
    for x in range(20, _LOOP, 40):
        top = int(rng.randint(88, 112))
        pen.rectangle((x - 2, top + 8, x + 2, 140), plants)
        if scene == "meadow":
            pen.polygon([(x - 12, 130), (x, top), (x + 12, 130)], plants)
        else:
            pen.line([(x - 9, top + 10), (x - 9, top + 22), (x + 9, top + 22), (x + 9, top + 13)], plants, 4)
    picture = np.asarray(image).astype(np.int16) + _texture(2, 16, 8)
    picture[126:] += _texture(3, 4, 36)[126:]
    return picture.clip(0, 255)


@cache
def _pattern(index: int) -> np.ndarray:
    """Return what a drifting scene turns into: blotches, then stripes, checks and rings."""
    y, x = np.mgrid[:HEIGHT, :_LOOP]
    wobble = _texture(10 + index, 32, 20)[..., 0]
    bands = (
        _texture(9, 16, 127)[..., 0] > 0,
        (x + y + wobble) // 16 % 2,
        ((x + wobble // 2) // 20 + y // 20) % 2,
        ((x % 128 - 64) ** 2 + (y % 96 - 48) ** 2) // 500 % 2,
    )[index % 4]
    light, dark = (
        ((225, 130, 200), (60, 90, 70)),
        ((250, 160, 40), (90, 30, 120)),
        ((90, 230, 220), (130, 30, 50)),
        ((230, 230, 90), (30, 50, 150)),
    )[index % 4]
    return np.where(bands[..., None], light, dark).astype(np.int16)


def _draw(world: _World, frame: int, camera: int, height: int, decay: int) -> np.ndarray:
    """Return one frame. Each 64 of `decay` is one step from the scene through the patterns; it also blurs."""
    columns = (camera + np.arange(WIDTH)) % _LOOP
    step, blend = divmod(decay, 64)
    picture = (_pattern(step - 1) if step else _landscape(world.scene)).take(columns, axis=1)
    if blend:
        picture = (picture * (64 - blend) + _pattern(step).take(columns, axis=1) * blend) // 64
    image = Image.fromarray((picture * 7 // 8 if world.rain else picture).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    own = COLOURS[world.colour]
    colour = tuple(abs(min(decay, 255) - part) for part in own)
    wide, tall = RADIUS + min(decay, 256) // 8, RADIUS - min(decay, 256) // 24
    x, y = WIDTH // 2, GROUND - tall - height
    pen.ellipse((x - wide, GROUND - 4, x + wide, GROUND + 5), (45, 55, 35))
    shape = pen.ellipse if (world.shape == "ball") == (step % 2 == 0) else pen.rectangle
    shape((x - wide, y - tall, x + wide, y + tall), colour, (15, 15, 25), 3)
    for eye in range(-1 - step, 2 + step, 2):
        pen.ellipse((x + 8 * eye - 6, y - 10, x + 8 * eye + 6, y + 2), (255, 255, 255))
        pen.ellipse((x + 8 * eye - 1, y - 6, x + 8 * eye + 4, y - 1), (15, 15, 25))
    for drop in range(60 if world.rain else 0):
        left, top = (drop * 97 - frame * 3) % WIDTH, (drop * drop * 31 + frame * 17) % HEIGHT
        pen.line((left, top, left - 2, top + 11), (225, 232, 245))
    return np.asarray(image.filter(ImageFilter.BoxBlur(min(decay // 80, 3))))


@cache
def _impact_sound(kind: str, semitones: int) -> np.ndarray:
    """Return one second of the sound of a landing."""
    # It is dull and varies in pitch, since a sharp strike would count as a click, and a repeated one as a loop.
    time_s = np.arange(RATE) / RATE
    phase = 2 * np.pi * 2 ** (semitones / 12) * time_s
    ring = sum(np.sin(hertz * phase) * np.exp(-time_s / s) for hertz, s in _IMPACTS[kind])
    strike = _noise(6)[:RATE] * np.exp(-time_s / 0.04)
    return (0.15 * ring + 0.07 * strike) * np.minimum(time_s / 0.002, 1)


@cache
def _noise(smoothing: int) -> np.ndarray:
    """Return 31 s of noise with unit variance, duller for more `smoothing`."""
    noise = np.random.RandomState(smoothing).randint(-1000, 1001, 31 * RATE)
    for _ in range(2):
        total = np.cumsum(np.concatenate([noise[-smoothing:], noise]))
        noise = total[smoothing:] - total[:-smoothing]
    return noise / round(noise.std())


def _ambience(world: _World, samples: np.ndarray, decay: int) -> np.ndarray:
    """Return wind, with rain, hum and a drifting system's hiss and buzz, at the given sample numbers."""
    time_s = samples / RATE
    sound = _noise(24).take(samples, mode="wrap") * (0.02 + 0.006 * np.sin(0.9 * time_s))
    sound += _noise(2).take(samples, mode="wrap") * (0.025 if world.rain else 0.002)
    if world.hum:
        sound += 0.05 * np.sin(2 * np.pi * 110 * time_s) + 0.025 * np.sin(2 * np.pi * 220 * time_s)
    wear = min(decay, 256) / 256
    return sound + wear * (0.03 * _noise(1).take(samples, mode="wrap") + 0.04 * (samples % 160 / 80 - 1))
