"""Reading the official StreamAV-Bench evaluator's records as values under our metric names.

`raw.jsonl` has every interval and update. `cases.jsonl` and `report.json` have each case's mean, and
NBC is in the `records.jsonl` of a script of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean

from streamav_utils.errors import FAILURES, Status
from streamav_utils.grouping import grouped
from streamav_utils.metrics.adherence import mean_absolute_change
from streamav_utils.metrics.response import success_adjusted_latency, visual_continuity
from streamav_utils.metrics.retention import coverage_adjusted
from streamav_utils.metrics.table import METRICS
from streamav_utils.store.importers.values import ImportedValue
from streamav_utils.store.records import Row
from streamav_utils.timeline import PAPER_DURATION_S, PAPER_INTERVAL_S

TOOL = "StreamAV-Bench"

_PAPER_JUDGE = "gemini-3.1-pro-preview"
_NAMES = {
    "P0-VIF": "Initial-VIF",
    "P0-AIF": "Initial-AIF",
    "HDF-Adjacent": "HDF-A",
    "HDF-Long-Range": "HDF-L",
}
_STATUSES = {"ok": Status.COMPUTED, "scored": Status.COMPUTED, "failed": Status.EVALUATOR_FAILURE}
_RESPONSES = {"VUF": ("PVUAR", "PVRL"), "AUF": ("PAUAR", "PARL")}
_AT_THE_SWITCH = ("PVC", "PVC-Algorithm", "PAC")
_EVERY_UPDATE = (*_AT_THE_SWITCH, "VSR", "ASR")
_DRIFTS = {metric.drift_of: name for name, metric in METRICS.items() if metric.drift_of}
_INTERVALS = [str(number) for number in range(1, 7)]
_UPDATES = [f"P{number}" for number in range(1, 6)]
_TARGET = "target_achievement_latency_s"
_ENDS = ("Early", "Late")


def is_record(record: object) -> bool:
    """Return whether this is a result for one case, and not the evaluator's plan or a mean over cases."""
    return isinstance(record, dict) and {"case_id", "track", "status"} <= record.keys()


def is_report(document: object) -> bool:
    """Return whether a JSON document is the evaluator's `report.json`."""
    version = document.get("schema_version") if isinstance(document, dict) else None
    return str(version).startswith("streamavbench.report.")


def report_records(report: Row) -> list[Row]:
    """Return the per-case rows of `report.json`, from the three lists that hold them."""
    detector = [row for row in report.get("interactive_cases", ()) if row["metric"] == "PVC-Algorithm"]
    return [*report.get("cases", ()), *report.get("instruction_drift_cases", ()), *detector]


def read_scores(records: Iterable[tuple[str, Row]], problems: list[str]) -> list[ImportedValue]:
    """Return the values in records that each come with their file and line.

    A job counts at its latest attempt. A case's mean is used only where its parts are absent.
    """
    jobs: dict[tuple[str, str], tuple[int, ImportedValue]] = {}
    means: list[ImportedValue] = []
    for where, record in records:
        try:
            if "job_id" not in record:
                means += _case_means(_value(record, where), record)
                continue
            job, attempt = (record.get("run_id", where), record["job_id"]), record.get("attempts", 0)
            if job not in jobs or attempt >= jobs[job][0]:
                jobs[job] = attempt, _value(record, where)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            problems.append(f"{where}: not a result of the official evaluator ({error!r})")
    by_case = grouped((value for _, value in jobs.values()), lambda value: (value.model_id, value.case_id))
    parts = [value for values in by_case.values() for value in _case_parts(values)]
    detailed = {(value.model_id, value.case_id, value.metric) for value in parts}
    means = [value for value in means if (value.model_id, value.case_id, value.metric) not in detailed]
    return [value for value in (*parts, *means) if value.metric in METRICS]


def _value(record: Row, where: str) -> ImportedValue:
    name: str = record.get("metric_id") or record["metric"]
    name, status = _NAMES.get(name, name), Status(_STATUSES.get(record["status"]) or record["status"])
    if record["track"] not in ("progressive", "interactive"):
        raise ValueError(f"the track {record['track']}")
    part = record.get("prompt_id") or str(record.get("interval") or "whole")
    artifacts, protocol = record.get("artifacts") or {}, record.get("protocol") or {}
    # Only the judge has a media mode.
    other_judge = "media_mode" in protocol and protocol["model"] != _PAPER_JUDGE
    answers = (artifacts.get("response") or {}).get("answers", ())
    score_field = "value" if "value" in record else "score"
    value = ImportedValue(
        str(record.get("model_id") or record["method_id"]),
        str(record["case_id"]),
        name,
        float(record[score_field]) if status == Status.COMPUTED else None,
        where,
        TOOL,
        f"official {TOOL} evaluator" + (f" ({protocol['model']})" if other_judge else ""),
        track=record["track"],
        status=status,
        reason=(record.get("error") or {}).get("message", ""),
        detail=(record.get("worker_scores") or {})
        | (artifacts.get("timing") or {})
        | {answer["id"]: answer["score"] for answer in answers},
        paper_protocol=not other_judge,
    )
    return _as_part(value, "P0" if name.startswith("Initial-") else part)


def _as_part(value: ImportedValue, part: str) -> ImportedValue:
    """Return the value as one part of its case, with the seconds that the protocol gives that part."""
    if part == "whole":
        return replace(value, part=part, start_s=0.0, end_s=PAPER_DURATION_S)
    start = PAPER_INTERVAL_S * (int(part[1:]) if part.startswith("P") else int(part) - 1)
    if value.metric in _AT_THE_SWITCH:
        return replace(value, part=part, start_s=start - 2, end_s=start + 2)
    return replace(value, part=part, start_s=start, end_s=start + PAPER_INTERVAL_S)


def _derived(source: ImportedValue, metric: str, number: float | None, why_not: str = "") -> ImportedValue:
    """Return another metric's value from the same record. It fails if that record failed."""
    if source.status in FAILURES:
        return replace(source, metric=metric, detail={})
    status, reason = (Status.NOT_APPLICABLE, why_not) if number is None else (Status.COMPUTED, "")
    return replace(source, metric=metric, value=number, status=status, reason=reason, detail={})


def _case_means(value: ImportedValue, record: Row) -> Iterator[ImportedValue]:
    """Yield a case's mean, and the rates and latencies that its record gives beside it."""
    yield value
    if value.metric in _RESPONSES:
        rate, latency = _RESPONSES[value.metric]
        yield _derived(value, rate, record.get("target_achievement_rate"))
        yield _derived(value, latency, record.get("conditional_target_latency_s"), "no update was achieved")
    elif value.metric in ("HDF-A", "HDF-L"):
        yield _derived(value, f"Established-{value.metric[-1]}", record.get("source_establishment_rate"))


def _case_parts(values: list[ImportedValue]) -> Iterator[ImportedValue]:
    """Yield one case's values and those derived from them, with each missing part marked as failed."""
    parts: dict[str, dict[str, ImportedValue]] = {}
    for value in values:
        if parts.setdefault(value.metric, {}).setdefault(value.part, value) is not value:
            yield value  # from another run: refused later, unless the two agree
    for name, own in parts.items():
        expected = _INTERVALS if name in _DRIFTS else _UPDATES if name in _EVERY_UPDATE else []
        missing = _failed(next(iter(own.values())), "the run has no record of it")
        for part in expected:
            own.setdefault(part, _as_part(missing, part))
    for part, value in parts.get("PVC", {}).items():
        parts["PVC"][part] = _visual_continuity(value, parts.get("PVC-Algorithm", {}).get(part))
    for name, own in parts.items():
        for _, value in sorted(own.items()):
            yield value
            yield from _from_an_update(value)
        if name in _DRIFTS and own["1"].track == "progressive":
            yield _drift([own[part] for part in _INTERVALS])
    for name in ("VID", "AID"):
        if ends := [value for end in _ENDS for value in parts.get(f"{name}-{end}", {}).values()]:
            yield _instruction_drift(name, ends)


def _failed(value: ImportedValue, reason: str) -> ImportedValue:
    return replace(value, value=None, status=Status.EVALUATOR_FAILURE, reason=reason, detail={})


def _visual_continuity(judged: ImportedValue, detector: ImportedValue | None) -> ImportedValue:
    """Return PVC from the judge's half and the detector's. The evaluator stores the first as failed until then."""
    if "mllm_score" not in judged.detail or detector is None or detector.value is None:
        return judged
    number = visual_continuity(detector.value, judged.detail["mllm_score"])
    return replace(judged, value=number, status=Status.COMPUTED, reason="")


def _from_an_update(value: ImportedValue) -> Iterator[ImportedValue]:
    """Yield the rates, latencies and HDF measures that follow from one update's value."""
    # A score without its timing says nothing of whether the update was achieved.
    if value.metric in _RESPONSES and (_TARGET in value.detail or value.status in FAILURES):
        (rate, latency), target = _RESPONSES[value.metric], value.detail.get(_TARGET)
        yield _derived(value, rate, float(target is not None))
        yield _derived(value, latency, target, "the update was not achieved")
        yield _derived(value, f"SA-{latency}", success_adjusted_latency(target, PAPER_INTERVAL_S))
    elif value.metric in ("HDF-A", "HDF-L"):
        kind = value.metric[-1]
        yield _derived(value, "HDF", value.value, "the source state was not established")
        yield _derived(value, f"Established-{kind}", float(value.value is not None))
        yield _derived(value, f"CA-HDF-{kind}", coverage_adjusted(value.value))


def _drift(intervals: list[ImportedValue]) -> ImportedValue:
    """Return the change from the first interval to the last, as the `-D` metric."""
    name = _DRIFTS[intervals[0].metric]
    if unscored := next((value for value in intervals if value.value is None), None):
        return _as_part(_derived(unscored, name, None, "an interval is not scored"), "whole")
    scores = [value.value for value in intervals if value.value is not None]
    change = scores[-1] - scores[0]
    return replace(_as_part(_derived(intervals[0], name, abs(change)), "whole"), detail={"signed": change})


def _instruction_drift(name: str, ends: list[ImportedValue]) -> ImportedValue:
    """Return VID or AID from the checklist scores of the first and last intervals."""
    if unscored := next((value for value in ends if value.value is None), None):
        return _derived(unscored, name, None, "the case has no criteria")
    scores = [{key: score for key, score in end.detail.items() if key != "mean"} for end in ends]
    if len(scores) < 2 or not scores[0] or scores[0].keys() != scores[1].keys():
        failed = _failed(ends[0], "the first and last intervals do not have the same criteria")
        return replace(failed, metric=name)
    early, late = (fmean(own.values()) for own in scores)
    detail = {"early": early, "late": late, "signed": late - early}
    return replace(_derived(ends[0], name, mean_absolute_change(*scores)), detail=detail)
