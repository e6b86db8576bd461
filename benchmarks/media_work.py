"""All media work for one progressive case with our own measures on, against the official evaluator's ffmpeg calls."""

from functools import partial
from pathlib import Path

from benchmarks._measure import CHECKLISTS, bare_decode, cpu_seconds, ffmpeg
from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.errors import Unscored
from streamav_utils.media import decode, mux
from streamav_utils.metrics.definition import FOLLOWING
from streamav_utils.metrics.table import family
from streamav_utils.rollouts import Rollout

_H264 = ("-c:v", "libx264", "-pix_fmt", "yuv420p")


def ours(video: Path, cache: Path, profile: str = "paper") -> None:
    """Hash, probe and decode; resize for every encoder; run the detector and diagnostics; make the judge's clips."""
    case = Case("case", 'A storm. A man shouts "Run!"', duration_s=180, checklists=CHECKLISTS)
    scorer = Scorer({"extends": profile, "device": "cpu", "metrics": family(FOLLOWING)}, cache=cache)
    job, planned = scorer.plan(Rollout("LongLive", case, video))
    features = {feature.key(job.media): feature for item in planned for feature in item.features}.values()
    modelless = [feature for feature in features if not feature.prepare and "model" not in feature.identity]
    with_sound = [feature.taps for feature in features if feature.verdict and len(feature.taps) == 2]
    needed = {tap for taps in (*with_sound, *(feature.taps for feature in modelless)) for tap in taps}
    kept = {}
    for tap, result in decode(job.media, (tap for feature in features for tap in feature.taps)):
        if isinstance(result, Unscored):  # a tap that failed would pass for a quick one
            raise result
        if tap in needed:
            kept[tap] = result
    for feature in modelless:
        feature.compute(*(kept[tap] for tap in feature.taps))
    for picture, sound in with_sound:
        mux(kept[picture], kept[sound])


def official(video: Path, scratch: Path) -> None:
    """The ffmpeg calls alone. What it then decodes and resizes in Python is left out, in its favour."""
    clip = scratch / "clip.mp4"

    def judge_clips(*source: object) -> None:
        ffmpeg(*source, "-vf", "fps=2", *_H264, "-an", clip)
        ffmpeg(*source, "-vf", "fps=2", *_H264, "-c:a", "aac", clip)

    for start_s in range(0, 180, 30):
        interval = ("-ss", start_s, "-t", 30, "-i", video)
        for _ in ("PQ", "AVAlign"):
            ffmpeg(*interval, "-vn", "-c:a", "pcm_s16le", scratch / "sound.wav")
        ffmpeg(*interval, *_H264, "-an", clip)
        for offset_s in (0, 25.2):
            picture = "scale=-2:256,fps=25,tpad=stop_mode=clone:stop_duration=5.2"
            window = ("-ss", start_s + offset_s, "-t", 4.8, "-i", video)
            ffmpeg(
                *window, "-vf", picture, "-af", "apad", "-ar", 16000, "-t", 10, *_H264, "-c:a", "aac", clip
            )
        judge_clips(*interval)
        if start_s in (0, 150):
            judge_clips(*interval)
    for sound in (("-an",), ("-c:a", "aac", "-b:a", "96k")):
        ffmpeg("-i", video, "-vf", "fps=2,scale=480:-2", *_H264, "-crf", 28, *sound, clip)
    sampled = scratch / "sampled.mp4"
    ffmpeg("-i", video, "-vf", "fps=2", *_H264, "-preset", "veryfast", "-crf", 18, "-an", sampled)
    ffmpeg("-i", sampled, *_H264, "-g", 4, "-f", "segment", "-segment_time", 2, scratch / "piece%03d.mp4")
    samples = "select=eq(mod(n\\,2)\\,1),setpts=N/8/TB,format=gray,scale=160:-2"
    ffmpeg("-i", video, "-vf", samples, "-r", 8, "-f", "mjpeg", scratch / "samples.mjpeg")


def measure(video: Path, scratch: Path) -> dict[str, float]:
    bare_s = bare_decode(video)
    figures = {
        "bare decode, CPU s": bare_s,
        "official ffmpeg calls, bare decodes": cpu_seconds(lambda: official(video, scratch)) / bare_s,
    }
    for profile in ("paper", "laptop"):
        ours(video, scratch / f"warm-{profile}", profile)  # a run pays for imports once, not for each case
        spent_s = cpu_seconds(partial(ours, video, scratch / profile, profile))
        figures[f"our media work under {profile}, bare decodes (target 3.3)"] = spent_s / bare_s
    return figures
