"""Response to a prompt update (paper, B.5 and D.4).

A latency is in seconds of video from the update, and is None where the event never happens.
"""

LATENCY_STEP_S = 0.5


def achieved(target_latency_s: float | None) -> bool:
    """Whether the judge can say when the update was met, whatever its score.

    PVUAR and PAUAR are the shares of visual and audio updates met; PVRL and PARL, the mean latencies of those.
    """
    return target_latency_s is not None


def success_adjusted_latency(target_latency_s: float | None, window_s: float) -> float:
    """SA-PVRL or SA-PARL of one update (A6): an unachieved one counts as its whole window.

    >>> success_adjusted_latency(None, 30.0)
    30.0
    """
    return window_s if target_latency_s is None else target_latency_s


def visual_continuity(algorithm_score: float, judge_score: float) -> float:
    """PVC at one update (A4), from two scores of 1 to 5, rounded as officially.

    >>> visual_continuity(5.0, 2)
    4.1
    """
    return round(0.7 * algorithm_score + 0.3 * judge_score, 4)


def check_response(started: bool, onset_s: float | None, target_s: float | None, score: float) -> None:
    """Raise `ValueError` for a verdict on an update that contradicts itself, by the official rules."""
    if not started and (onset_s is not None or target_s is not None):
        raise ValueError("the change never started, yet has a latency")
    if started and onset_s is None:
        raise ValueError("the change started, yet has no onset")
    if onset_s is not None and target_s is not None and target_s < onset_s:
        raise ValueError("the target is achieved before the onset")
    if target_s is not None and score < 3:
        raise ValueError("the target is achieved, yet scores under 3")
    if any(time_s and time_s % LATENCY_STEP_S for time_s in (onset_s, target_s)):
        raise ValueError(f"a latency is not a multiple of {LATENCY_STEP_S} s")
