"""Cases and videos for the judge's tests. Picture and sound both tell the time."""

from functools import cache

import numpy as np
from support.videos import write_video

from streamav_utils.cases import Case, Update
from streamav_utils.metrics import rollout_scores
from streamav_utils.metrics.table import METRICS

JUDGED = [name for name, metric in METRICS.items() if metric.judged]
RATE = 8000
CHECKLISTS = {
    "video": {"scene": "A harbour?", "visual_style": None, "subjects": "One boat?", "activity": "Sailing?"},
    "audio": {"sound_source": "Gulls?", "sound_content": "Cries?", "temporal_relation": None},
}
PROMPT = "A boat sails through a harbour while gulls cry."
PROGRESSIVE = Case("P-1", PROMPT, checklists=CHECKLISTS)


def interactive(step_s=30):
    """Four visual and three audio requests; two adjacent dependencies and one of long range."""
    updates = (
        Update("P1", 1 * step_s, "A flag rises.", "Video-only", dependency="Independent"),
        Update("P2", 2 * step_s, "A horn sounds.", "Audio-only", dependency="Independent"),
        Update("P3", 3 * step_s, "Lamp and horn.", "Joint Audio-Video", "Lamp.", "Horn.", "Adjacent", "P2"),
        Update("P4", 4 * step_s, "The flag falls.", "Video-only", None, None, "Long-Range", "P1"),
        Update("P5", 5 * step_s, "It tears, loudly.", "Joint Audio-Video", "Tear.", "Rip.", "Adjacent", "P4"),
    )
    return Case("I-1", PROMPT, updates, checklists=CHECKLISTS)


@cache
def _clock(seconds, fps, size):
    frames = np.full((seconds * fps, size[1], size[0], 3), 128, np.uint8)
    sixteens, units = divmod(np.arange(len(frames))[:, None, None, None] // fps, 16)
    frames[:, : size[1] // 4, : size[0] // 2] = 30 + 12 * sixteens
    frames[:, : size[1] // 4, size[0] // 2 :] = 30 + 12 * units
    pitch = 300 + 10 * (np.arange(seconds * RATE) // RATE)
    return frames, 0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / RATE)


def clock_video(path, seconds, fps=8, size=(64, 48), sound=True, **options):
    """During second s, two grey patches show s in base 16, and the tone is 300 + 10 s Hz."""
    frames, samples = _clock(seconds, fps, size)
    return write_video(path, frames, fps, samples if sound else None, RATE, **options)


def second_seen(frame):
    height, width, _ = frame.shape
    sixteens, units = (round((frame[height // 8, x].mean() - 30) / 12) for x in (width // 4, 3 * width // 4))
    return 16 * sixteens + units


def second_heard(samples, rate):
    spectrum = np.abs(np.fft.rfft(samples[0], rate))
    return round((spectrum.argmax() - 300) / 10)


def values(observations):
    """Each metric's score for the one rollout."""
    return rollout_scores(observations).set_index("metric")["value"].to_dict()


def rows(observations, metric):
    return observations[observations["metric"] == metric].set_index("part")


def stopped(observations):
    """Which rows say that the judge stopped part-way, for which the command exits with 1."""
    return observations["stopped"]
