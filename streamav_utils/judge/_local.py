"""The in-process judge: a few frames a call, and verdicts read from yes/no probabilities."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamav_utils._disk import Value, digest
from streamav_utils._engine import Job, Tools
from streamav_utils._progress import Progress
from streamav_utils.errors import Unavailable
from streamav_utils.judge._attachments import describe, open_image
from streamav_utils.judge._calls import Call, Caveat
from streamav_utils.judge.questions import Clip, Image, Question, Schema, Still, Verdict
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.media import Frames, Tap
from streamav_utils.models import Model, failure_cause, handle
from streamav_utils.timeline import Span, Timeline

if TYPE_CHECKING:
    from streamav_utils.judge._smolvlm import SmolVLM

_VERSION = 1
_FILES = ["*.json", "*.txt", "*.jinja", "*.safetensors"]


class _Shown(NamedTuple):
    """One picture: its medium's position in the question, and its time into that medium."""

    medium: int
    time_s: float
    tokens: np.ndarray


def frame_times(span: Span, timeline: Timeline, per_interval: int, most: int) -> np.ndarray:
    """Times on one grid for the whole rollout, so that calls share frames. A span too short gets its own."""
    step = timeline.intervals[0].duration_s / per_interval
    grid = np.arange(step / 2, timeline.whole.end_s, step)
    times = grid[(grid >= span.start_s) & (grid < span.end_s)]
    if len(times) < 2:
        times = span.start_s + span.duration_s * np.array([0.25, 0.75])
    return times[np.linspace(0, len(times) - 1, min(len(times), most)).round().astype(int)]


def fill(schema: Schema, readings: dict[str, float], reason: str, path: str = "") -> Any:
    """A verdict in a schema's form, from the probabilities named after its fields."""
    if schema.get("type") == "object":
        filled = {
            name: fill(inner, readings, reason, f"{path}.{name}".lstrip("."))
            for name, inner in schema["properties"].items()
        }
        return {name: value for name, value in filled.items() if value is not None}
    if path not in readings:
        return reason if path.rpartition(".")[2] == "reason" else None
    if schema.get("type") == "boolean":
        return readings[path] >= 0.5
    lowest, *_, highest = schema.get("enum") or (schema["minimum"], schema["maximum"])
    return lowest + (highest - lowest) * readings[path]


def explain(readings: dict[str, float]) -> str:
    """The small judge gives no reasons, so its probabilities stand in for them."""
    return "P(yes): " + ", ".join(f"{name} {probability:.2f}" for name, probability in readings.items())


def model_folder(settings: JudgeSettings) -> Path:
    """The folder that `judge.model` names, or its download. The hub is asked only while files are missing."""
    if (folder := Path(settings.model).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    snapshot = partial(snapshot_download, settings.model, revision=settings.revision, allow_patterns=_FILES)
    try:
        with suppress(FileNotFoundError):
            return Path(snapshot(local_files_only=True))
        print(f"Fetching the judge {settings.model}", file=sys.stderr, flush=True)
        # A plain bar, since the hub's own is a widget that would stay in a notebook's stored output.
        return Path(snapshot(tqdm_class=Progress))
    except Exception as error:  # each HTTP client has its own family of errors
        cause = "no such folder or model" if isinstance(error, ValueError) else failure_cause(error)
        raise Unavailable(
            f"the judge {settings.model} could not be downloaded ({cause}); check judge.model, or run "
            "`streamav weights --to FOLDER` on another machine and give its judge folder as judge.model"
        ) from None


class LocalJudge:
    def __init__(self, tools: Tools, settings: JudgeSettings) -> None:
        self._tools, self._settings = tools, settings
        self._precision = handle(tools, Model(self._settings.model, (), "")).precision
        self.name = f"{self._settings.model.rstrip('/').rpartition('/')[2]} {self._precision}"

    def receive(self, call: Call) -> None:
        """It answers within the run, so nothing arrives later."""

    def ready(self, call: Call) -> None:
        self._model()

    def caveat(self, call: Call, value: Value) -> Caveat:
        return Caveat("weak_judge", "warning: this judge is too small to trust, so do not rank systems by it")

    def taps(self, job: Job, question: Question) -> tuple[Tap, ...]:
        if not question.probes:
            raise Unavailable(f"{self._settings.model} is too small to answer this; use Gemini or a server")
        size = (self._settings.image_size,) * 2
        times = [time_s for item in question.media for time_s in self._times(job, item)]
        return tuple(Frames((index,), size) for index in job.media.nearest(times))

    def identities(self, job: Job | None, question: Question) -> list[dict[str, Any]]:
        assert job is not None
        identity = self._settings._model_identity() | {
            "version": _VERSION,
            "precision": self._precision,
            "media": [describe(item) | {"frames_s": self._times(job, item)} for item in question.media],
            "probes": {name: asdict(probe) for name, probe in question.probes.items()},
            # This judge writes no fields, so a change of their order must not cost its verdicts.
            "schema": question._as_earlier().schema,
        }
        return [identity]

    def answer(self, call: Call, tapped: Sequence[Any]) -> Value:
        job, question = call.job, call.question
        assert job is not None
        frames, shown = iter(tapped), []
        for medium, item in enumerate(question.media):
            if isinstance(item, Image):
                pixels = np.asarray(open_image(item).resize((self._settings.image_size,) * 2))
                shown.append(_Shown(medium, 0, self._encoded(pixels)))
            start_s = item.span.start_s if isinstance(item, Clip) else 0
            shown += [
                _Shown(medium, t - start_s, self._encoded(next(frames)[0])) for t in self._times(job, item)
            ]
        readings = self._read(question, shown)
        verdict: Verdict = (
            question.read(readings) if question.read else fill(question.schema, readings, explain(readings))
        )
        return call.about | {
            "verdict": verdict,
            "request": self.identities(job, question)[0],
            "reply": readings,
            "model_version": self.name,
            "usage": {"frames": len(shown)},
            "cost_usd": 0.0,
        }

    def _read(self, question: Question, shown: list[_Shown]) -> dict[str, Any]:
        """Probes about the same pictures share one pass."""
        passes: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for name, probe in question.probes.items():
            seen = tuple(i for i, one in enumerate(shown) if probe.media is None or one.medium in probe.media)
            for pictures in [(i,) for i in seen] if probe.each_frame else [seen]:
                passes[pictures].append(name)
        readings: dict[str, Any] = {name: [] for name in question.probes}
        for pictures, names in sorted(passes.items()):
            texts = [question.probes[name].text for name in names]
            answers = self._model().probabilities([shown[i].tokens for i in pictures], texts)
            for name, answer in zip(names, answers, strict=True):
                if question.probes[name].each_frame:
                    readings[name].append([shown[pictures[0]].time_s, answer])
                else:
                    readings[name] = answer
        return readings

    def _times(self, job: Job, item: Clip | Still | Image) -> list[float]:
        if isinstance(item, Clip):
            per_interval, most = self._settings.frames_per_interval, self._settings.max_frames
            return frame_times(item.span, job.timeline, per_interval, most).round(4).tolist()
        return [item.time_s] if isinstance(item, Still) else []

    def _encoded(self, pixels: np.ndarray) -> np.ndarray:
        """Encoding is most of the cost, so it is cached by the pixels for every later question and run."""
        model = [self._settings.model, self._settings.revision, self._precision]
        key = digest(["judge frame", _VERSION, model, hashlib.sha256(pixels.tobytes()).hexdigest()])
        if (value := self._tools.cache.get(key)) is None:
            value = {"tokens": self._model().encode(pixels)}
            self._tools.cache.put(key, value)
        return value["tokens"]

    def _model(self) -> "SmolVLM":
        return self._tools.once("judge model", self._load)

    def _load(self) -> "SmolVLM":
        from streamav_utils.judge._smolvlm import SmolVLM
        from streamav_utils.models import choose_device

        settings, device = self._settings, choose_device(self._tools.profile.device)
        folder = model_folder(settings)
        try:
            return SmolVLM(folder, device, self._precision)
        except Unavailable:
            raise
        except Exception as error:  # each of the folder's formats has its own errors
            cause = " ".join(str(error).split())[:160]
            raise Unavailable(f"the judge in {folder} cannot be loaded ({cause}); fetch it again") from None
