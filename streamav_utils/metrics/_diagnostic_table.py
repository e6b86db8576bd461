"""Our own diagnostics, as (name, title, direction, range, unit). The metric table takes them in."""

from typing import Literal

ROWS: tuple[tuple[str, str, Literal["higher", "lower"] | None, tuple[float, float | None], str], ...] = (
    ("Seam", "Frame change at chunk boundaries over that inside chunks", "lower", (0, None), "ratio"),
    ("ColourDrift", "Palette's distance from the opening", "lower", (0, 1), "distance"),
    ("Motion", "Picture change in half a second", None, (0, 1), "level"),
    ("DetailLoss", "Fine detail lost since the opening", "lower", (0, 1), "share"),
    ("IdentityDrift", "Content's distance from the opening", "lower", (0, 1), "distance"),
    ("PictureLoop", "Time in which the picture repeats itself", "lower", (0, 1), "share"),
    ("Freeze", "Time frozen", "lower", (0, 1), "share"),
    ("Black", "Time black", "lower", (0, 1), "share"),
    ("Flashes", "White flashes", "lower", (0, None), "per_minute"),
    ("Cuts", "Hard cuts", "lower", (0, None), "per_minute"),
    ("Dropouts", "Time in which the sound drops out", "lower", (0, 1), "share"),
    ("Clicks", "Clicks", "lower", (0, None), "per_minute"),
    ("Clipping", "Time in which the sound clips", "lower", (0, 1), "share"),
    ("LoudnessJumps", "Sudden, lasting changes of loudness", "lower", (0, None), "per_minute"),
    ("SoundLoop", "Time in which the sound repeats itself", "lower", (0, 1), "share"),
    ("AudioSeam", "Spectral change at segment joins over that elsewhere", "lower", (0, None), "ratio"),
)
