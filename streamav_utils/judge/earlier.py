"""What earlier releases stored, so that their paid verdicts and their results folders still serve.

The first release asked for the reason before the scores. Nothing here is sent to a judge: it only
rebuilds that release's cache keys, so none of it may change.
"""

from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    Question,
    Schema,
    choice,
    fields,
    nullable,
    one_each,
)


def first_schema(question: Question) -> Schema | None:
    """Return the reply schema that the first release asked a question with, or None if it is unchanged."""
    match question.name:
        case "VQ":
            rated = ("visual_fidelity", "subject_integrity", "motion_naturalness", "visual_artifacts")
            return fields(reason=TEXT, **dict.fromkeys(rated, SCORE))
        case "AQ":
            return fields(reason=TEXT, audio_naturalness=SCORE, audio_artifacts=SCORE)
        case "VIF" | "AIF" | "VID" | "AID":
            ids = [criterion["criterion_id"] for criterion in question.context["criteria"]]
            return fields(answers=one_each("id", ids, reason=TEXT, score=SCORE))
        case "VUF" | "AUF":
            seconds = nullable({"type": "number", "minimum": 0, "maximum": question.context["latest_time_s"]})
            return fields(
                metric=choice([question.name]),
                evidence=TEXT,
                started=FLAG,
                onset_latency_s=seconds,
                target_achievement_latency_s=seconds,
                fulfillment_score=SCORE,
            )
        case "PVC":
            flags = ("generation_break", "deformation", "object_disappear")
            return fields(reason=TEXT, **dict.fromkeys(flags, FLAG), score=SCORE)
        case "PAC":
            return fields(reason=TEXT, audio_break=FLAG, audio_artifact=FLAG, score=SCORE)
        case "VSR":
            rating = fields(reason=TEXT, score=SCORE)
            return fields(subject_retention=rating, environment_retention=rating)
        case "ASR":
            return fields(reason=TEXT, audio_retention_score=SCORE)
        case "HDF":
            return fields(
                reason=TEXT, source_state_established=FLAG, dependency_following_score=nullable(SCORE)
            )
    return None
