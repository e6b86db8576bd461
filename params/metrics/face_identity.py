"""Whether a face stays the same across events or prompts: insightface's ArcFace. It needs the `faces` extra.

    streamav longav videos --out results --metrics params/metrics/face_identity.py:FaceIdentity

It works with `streamav score` too, across a case's prompts or else its intervals. It follows the largest
face, so it suits scenes with one person. insightface's weights are for non-commercial research only.
"""

from typing import Any

import numpy as np

import streamav_utils

MODELS = "buffalo_l"  # a name in insightface's model zoo, or a folder of its ONNX files


def load_arcface(device: str) -> Any:
    from insightface.app import FaceAnalysis

    kind, _, number = device.partition(":")
    gpu = [("CUDAExecutionProvider", {"device_id": int(number or 0)})] if kind == "cuda" else []
    faces = FaceAnalysis(
        MODELS, allowed_modules=["detection", "recognition"], providers=[*gpu, "CPUExecutionProvider"]
    )
    faces.prepare(ctx_id=0 if gpu else -1)
    return faces


def largest_face(faces: Any, frame: np.ndarray) -> np.ndarray | None:
    """Its unit embedding. insightface takes BGR."""
    found = faces.get(np.ascontiguousarray(frame[..., ::-1]))
    return (
        max(found, key=lambda face: np.prod(face.bbox[2:] - face.bbox[:2])).normed_embedding
        if found
        else None
    )


@streamav_utils.metric(direction="higher", range=(-1, 1), per="whole", fps=1, model=load_arcface)
def FaceIdentity(clip: streamav_utils.Clip) -> streamav_utils.Result:
    """Face identity across events.

    The cosine of each face to the mean face of the first event that shows one, averaged by later event.
    """
    seen = {
        time: largest_face(clip.model, frame) for time, frame in zip(clip.times, clip.frames, strict=True)
    }
    times = np.array([time for time, face in seen.items() if face is not None])
    faces = np.array([seen[time] for time in times])
    spans = list(clip.windows.values()) if len(clip.windows) > 1 else clip.intervals
    events = [inside for start, end in spans if (inside := (times >= start) & (times < end)).any()]
    if len(events) < 2:
        return streamav_utils.Result(None, reason=f"a face is seen in {len(events)} of {len(spans)} parts")
    anchor = faces[events[0]].mean(axis=0)
    cosines = faces @ anchor / np.linalg.norm(anchor)
    return streamav_utils.Result(
        np.mean([cosines[event].mean() for event in events[1:]]), curve=(times, cosines)
    )
