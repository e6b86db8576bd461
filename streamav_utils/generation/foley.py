"""Sound for a silent video, from HunyuanVideo-Foley, piece by piece."""

import math
import wave
from dataclasses import replace
from itertools import pairwise

import numpy as np
from pydantic import Field, model_validator

from streamav_utils.generation.job import CaseFailed, GenerationJob
from streamav_utils.generation.process import Command, Program, TimedLog, csv_text, one_line
from streamav_utils.generation.streaming import Recording
from streamav_utils.media import SOUND_RATE, convert, copy_video, probe, read_mono
from streamav_utils.rollouts import Runtime
from streamav_utils.timeline import TOLERANCE_S, Span

LIMIT_S = 15.0
"""The longest piece that the model takes. It silently drops whatever comes later."""

_SHORTEST_S = 1.0
# Its sound ends at a piece's last frame time, so without an overhang every join would have a gap.
_OVERHANG_S = 0.125


class Foley(Program):
    """The step that adds sound by running HunyuanVideo-Foley's `infer.py`.

    `paths.weights` is the model's folder, and `arguments` are further flags.
    """

    piece_s: float = Field(10, ge=2, le=LIMIT_S)
    arguments: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_weights(self) -> "Foley":
        if set(self.paths) != {"weights"}:
            raise ValueError("paths must hold `weights`, and nothing else")
        return self

    def identity(self, job: GenerationJob) -> object:
        settings = self.model_dump(mode="json", exclude={"python", "env", "timeout_s"})
        return [settings, [prompt for _, prompt in self.pieces(job)]]

    def pieces(self, job: GenerationJob) -> list[tuple[Span, str]]:
        """Return each piece's span and prompt. A prompt's window is divided evenly, so none straddles a switch."""
        prompts = job.prompts
        prompts[0] = str(job.case.taxonomy.get("audio_prompt") or prompts[0])
        pieces = []
        for (start_s, end_s), prompt in zip(job.windows, prompts, strict=True):
            cuts = np.linspace(start_s, end_s, math.ceil((end_s - start_s) / self.piece_s - 1e-9) + 1)
            pieces += [(Span(*span), prompt) for span in pairwise(cuts.tolist())]
        return pieces

    def cannot(self, job: GenerationJob) -> str | None:
        if any(span.duration_s < _SHORTEST_S for span, _ in self.pieces(job)):
            return f"Foley needs each prompt to last at least {_SHORTEST_S:g} s"
        return None

    def describe(self, job: GenerationJob) -> str:
        spans = ", ".join(f"{span.start_s:g}-{span.end_s:g}" for span, _ in self.pieces(job))
        shown = self.show(self._command(job), job)
        return (
            f"cut {job.source} at {spans} s\n{shown} and those before it\njoin their sound into {job.video}"
        )

    def _command(self, job: GenerationJob) -> Command:
        rows = [(job.work / f"{n:04d}.mp4", one_line(text)) for n, (_, text) in enumerate(self.pieces(job))]
        table = job.work / "pieces.csv"
        arguments = ["infer.py", "--model_path", self.full_paths()["weights"], "--csv_path", str(table)]
        arguments += ["--output_dir", str(job.work / "output"), *self.arguments]
        files = {table: csv_text([("video", "prompt"), *rows])}
        return Command(arguments, files, f"output/{len(rows) - 1:04d}.wav", self.env)

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        media = probe(job.source)
        # Each piece starts on a frame, which is where its sound will be put.
        starts = media.frame_times[media.nearest([span.start_s for span, _ in self.pieces(job)])]
        spans = list(map(Span, starts, [*starts[1:], media.duration_s]))
        for number, (start_s, end_s) in enumerate(spans):
            padded = Span(start_s, min(end_s + _OVERHANG_S, start_s + LIMIT_S))
            convert([(replace(media, audio=None), padded)], job.work / f"{number:04d}.mp4", media.fps)
        _, trace = self.run(self._command(job), job)
        with wave.open(str(job.work / "sound.wav"), "wb") as track:
            track.setparams((1, 2, SOUND_RATE, 0, "NONE", ""))
            for number, span in enumerate(spans):
                sound = read_mono(job.work / f"output/{number:04d}.wav")
                count = round(span.end_s * SOUND_RATE) - round(span.start_s * SOUND_RATE)
                if len(sound) < count - TOLERANCE_S * SOUND_RATE:
                    raise CaseFailed(
                        f"Foley gave {len(sound) / SOUND_RATE:.2f} s of sound for the "
                        f"{span.duration_s:.2f} s from {span.start_s:g} s"
                    )
                track.writeframes(np.pad(sound[:count], (0, max(0, count - len(sound)))).tobytes())
        copy_video(probe(job.source, job.work / "sound.wav"), job.video)
        return Recording(_whole_pipeline(before.runtime, trace), before.boundaries_s, before.switches_s)


def _whole_pipeline(video: Runtime | None, trace: TimedLog) -> Runtime | None:
    """Return the timing of the video and Foley together, or None if either was not timed."""
    starts = [time_s for time_s, _ in trace.matches("Processing video: ")]
    if video is None or not starts:
        return None
    first_s = video.time_to_first_chunk_seconds
    if first_s is not None:  # the first chunk also waits for the first piece of sound
        first_s += min([*starts[1:2], trace.output_s]) - starts[0]
    total_s = video.generation_time_seconds + trace.output_s - starts[0]
    return Runtime(video.generated_video_frames, total_s, first_s, first_s is not None)
