"""Made-up results with known answers, for trying the analyses and for testing them.

Nothing here describes a real system. What is planted:

- Later systems are better on every metric, and each degrades at its own rate: `planted_slopes`.
- Crowded scenes lower VIF and VQ (`ENTITY_EFFECT`). They tend to have concurrent activities too,
  which have no effect of their own, so only a regression tells the two apart.
- Agent actions raise VUF, and long-range dependencies lower HDF.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.errors import Status
from streamav_utils.metrics.table import METRICS
from streamav_utils.observations import OBSERVATION_TYPES, SIMULATED, UNMARKED

ENTITY_EFFECT = {"Single": 0.0, "Multi": -0.15, "Dense": -0.4}
AGENT_ACTION_EFFECT = 0.3
LONG_RANGE_EFFECT = -0.4

_INTERVAL_S, _INTERVALS = 30.0, 6
# Each metric's centre, and the unit in which its differences are planted.
_BY_INTERVAL = {"VA": (0.56, 0.04), "VQ": (3, 0.35), "PQ": (6.4, 0.4), "AQ": (3, 0.35)}
_BY_INTERVAL |= {"AVAlign": (0.25, 0.06), "AVSync": (1, 0.18)}
_SHARED = {"NBC": (88, 2.5), "FPS": (12, 1), "TTFC": (2, 0.2), "Motion": (0.1, 0.015)}
_PROGRESSIVE = {"VIF": (3.1, 0.35), "AIF": (2.8, 0.35), "SC": (0.95, 0.01), "BC": (0.95, 0.008)}
_INITIAL = {"Initial-VIF": (3.1, 0.35), "Initial-AIF": (2.7, 0.35)}
_LABELS = {
    "audio_complexity": ("Single-Source", "Multi-Source", "Overlapping"),
    "scene_domain": ("Daily Life", "Social", "Sports", "Nature"),
    "audio_domain": ("Speech", "Foley", "Ambience", "Music"),
    "subject_category": ("Human", "Animal", "Vehicle"),
    "visual_style": ("Photorealistic", "Cartoon", "3D"),
}
_ACTIVITIES = ("Atomic", "Relational", "Concurrent")
_TYPES = ("Agent action", "Entity-state change", "Environment change", "Audio change")
_MODALITIES = ("Video-only", "Audio-only", "Joint Audio-Video")
_DEPENDENCIES = ("Independent", "Adjacent", "Long-Range")


def _names(systems: int) -> list[str]:
    return [f"simulated-{number:0{len(str(systems))}}" for number in range(1, systems + 1)]


def planted_slopes(systems: int = 4) -> pd.DataFrame:
    """The true degradation slope, per 100 s, of each `model_id` and `metric`."""
    rates = zip(_names(systems), np.linspace(0.7, -0.1, systems), strict=True)
    rows = [(name, metric, rate * unit) for name, rate in rates for metric, (_, unit) in _BY_INTERVAL.items()]
    return pd.DataFrame(rows, columns=["model_id", "metric", "slope"])


def simulate_results(
    systems: int = 4, cases: int = 80, seeds: int = 2, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `cases` and `observations` tables of a made-up study, as a results folder holds them.

    Half of the cases are interactive. Every system but the first is a checkpoint with a `step`.
    """
    generator = np.random.default_rng(seed)
    scenarios = [_scenario(number, generator) for number in range(cases)]
    index = pd.MultiIndex.from_product([range(systems), range(cases), range(seeds)])
    system, case, repeat = (index.get_level_values(level).to_numpy() for level in range(3))
    records = pd.DataFrame(scenarios)
    stored = records.assign(
        updates=records["updates"].map(json.dumps), taxonomy=records["taxonomy"].map(json.dumps)
    )
    rollouts = stored.iloc[case].reset_index(drop=True)
    rollouts = rollouts.assign(
        model_id=np.array(_names(systems))[system],
        seed=repeat.astype(str),
        step=pd.Series(1000 * system, dtype="Int64").where(system > 0),
        **dict.fromkeys(["video_path", "audio_path", "content_hash"]),
        **dict.fromkeys(["duration_s", "scored_s"], _INTERVAL_S * _INTERVALS),
        **dict.fromkeys(["profile", "protocol"], SIMULATED),
        interval_s=_INTERVAL_S,
        paper_protocol=False,
        has_audio=True,
    )
    world = _World(rollouts, scenarios, system, case, generator)
    observations = pd.concat(
        [*world.interval_rows(), *world.whole_rows(), *world.update_rows()], ignore_index=True
    )
    whose = (
        rollouts[["model_id", "track", "case_id", "seed"]]
        .iloc[observations["rollout"]]
        .reset_index(drop=True)
    )
    scored = observations["value"].notna()
    observations = pd.concat([whose, observations], axis=1).assign(
        status=scored.map({True: Status.COMPUTED.value, False: Status.NOT_APPLICABLE.value}),
        reason=scored.map({True: "", False: "the update was not achieved, or its source not established"}),
        evaluator=SIMULATED,
        **UNMARKED,
    )
    return rollouts, observations[list(OBSERVATION_TYPES)].astype(OBSERVATION_TYPES)


def _scenario(number: int, generator: np.random.Generator) -> dict[str, Any]:
    def pick(options: tuple[str, ...], chances: list[float] | None = None) -> str:
        return options[generator.choice(len(options), p=chances)]

    crowd = int(generator.integers(3))
    taxonomy = {
        "entity_complexity": list(ENTITY_EFFECT)[crowd],
        "activity_complexity": _ACTIVITIES[crowd] if generator.random() < 0.6 else pick(_ACTIVITIES),
    } | {key: pick(options) for key, options in _LABELS.items()}
    updates = []
    for k in range(1, _INTERVALS if number % 2 else 1):
        kind = pick(_TYPES, [0.5, 0.2, 0.15, 0.15])
        dependency = pick(_DEPENDENCIES[: min(k + 1, 3)])
        updates.append(
            {
                "prompt_id": f"P{k}",
                "start_s": k * _INTERVAL_S,
                "prompt": f"Simulated update {k}",
                "modality": "Audio-only" if kind == "Audio change" else pick(_MODALITIES, [0.5, 0.1, 0.4]),
                "dependency": dependency,
                "depends_on": {"Adjacent": f"P{k - 1}", "Long-Range": "P0"}.get(dependency),
                "taxonomy": {"interaction_type": kind},
            }
        )
    track = "interactive" if updates else "progressive"
    names = {"case_id": f"simulated-case-{number:04}", "track": track, "prompt": f"Simulated prompt {number}"}
    return names | {"updates": updates, "taxonomy": taxonomy}


class _World:
    """Draws scores as arrays of rollouts by parts."""

    def __init__(
        self,
        rollouts: pd.DataFrame,
        scenarios: list[dict[str, Any]],
        system: np.ndarray,
        case: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        self.rollouts, self.scenarios, self.generator = rollouts, scenarios, generator
        self.system, self.case = system, case
        self.progressive = (rollouts["track"] == "progressive").to_numpy()[:, None]
        crowds = [ENTITY_EFFECT[scenario["taxonomy"]["entity_complexity"]] for scenario in scenarios]
        self.crowd = np.array(crowds)[case, None]

    def draw(self, metric: str, centre: float, unit: float, parts: int = 1) -> np.ndarray:
        """The sum of a system's skill, a case's difficulty, their interplay and each part's noise."""
        normal, systems, cases = self.generator.normal, self.system.max() + 1, len(self.scenarios)
        skill = np.linspace(-0.5, 0.5, systems) + normal(0, 0.12, systems)
        level = skill[self.system] + normal(0, 0.6, cases)[self.case]
        level += normal(0, 0.5, (systems, cases))[self.system, self.case]
        merit = level[:, None] + normal(0, 0.5, (len(level), parts))
        values = centre + unit * merit * METRICS[metric].sign
        return values + self.crowd if metric in ("VIF", "VQ") else values

    def rows(
        self, metric: str, values: np.ndarray, applies: np.ndarray | bool = True, signed: bool = False
    ) -> pd.DataFrame:
        """One column is the whole rollout, six are its intervals, and five its updates."""
        parts = values.shape[1]
        rollout, column = np.nonzero(np.broadcast_to(applies, values.shape))
        chosen = values[rollout, column]
        names = {1: ["whole"], _INTERVALS: list("123456")}.get(parts, [f"P{k}" for k in range(1, _INTERVALS)])
        end = _INTERVAL_S * (column + _INTERVALS + 1 - parts)
        return pd.DataFrame(
            {
                "rollout": rollout,
                "metric": metric,
                "part": pd.Series(names).array.take(column),
                "start_s": 0.0 if parts == 1 else end - _INTERVAL_S,
                "end_s": end,
                "value": np.abs(chosen) if signed else np.clip(chosen, *METRICS[metric].range),
                "detail": [json.dumps({"signed": change}) for change in chosen] if signed else "{}",
            }
        )

    def interval_rows(self) -> Iterator[pd.DataFrame]:
        slopes = planted_slopes(self.system.max() + 1)
        hundreds = (np.arange(_INTERVALS) - (_INTERVALS - 1) / 2) * _INTERVAL_S / 100
        for metric, (centre, unit) in _BY_INTERVAL.items():
            slope = slopes.loc[slopes["metric"] == metric, "slope"].to_numpy()[self.system]
            slope = slope + self.generator.normal(0, 0.5 * unit, len(slope))
            decline = slope[:, None] * hundreds * METRICS[metric].sign
            values = np.clip(self.draw(metric, centre, unit, _INTERVALS) - decline, *METRICS[metric].range)
            yield self.rows(metric, values)
            yield self.rows(f"{metric}-D", values[:, -1:] - values[:, :1], self.progressive, signed=True)

    def whole_rows(self) -> Iterator[pd.DataFrame]:
        for metrics, applies in (
            (_SHARED, True),
            (_PROGRESSIVE, self.progressive),
            (_INITIAL, ~self.progressive),
        ):
            for metric, scale in metrics.items():
                yield self.rows(metric, self.draw(metric, *scale), applies)
        for metric in ("VID", "AID"):
            yield self.rows(metric, -self.draw(metric, 0.5, 0.25), self.progressive, signed=True)

    def update_rows(self) -> Iterator[pd.DataFrame]:
        count = _INTERVALS - 1

        def labels(read: Any) -> np.ndarray:
            table = [[read(update) for update in case["updates"]] or [""] * count for case in self.scenarios]
            return np.array(table)[self.case]

        modality, dependency = labels(lambda u: u["modality"]), labels(lambda u: u["dependency"])
        acted = labels(lambda u: u["taxonomy"]["interaction_type"]) == _TYPES[0]
        for metric in ("PVC", "PAC", "VSR", "ASR"):
            yield self.rows(metric, self.draw(metric, 3.2, 0.4, count), ~self.progressive)
        for sense, other in (("V", "Audio-only"), ("A", "Video-only")):
            applies = ~self.progressive & (modality != other)
            bonus = AGENT_ACTION_EFFECT * acted * (sense == "V")
            fulfilment = self.draw(f"{sense}UF", 2.7, 0.5, count) + bonus
            achieved, latency = fulfilment >= 3, np.clip(self.draw(f"P{sense}RL", 13, 4, count), 0, 29.5)
            yield self.rows(f"{sense}UF", fulfilment, applies)
            yield self.rows(f"P{sense}UAR", achieved.astype(float), applies)
            yield self.rows(f"P{sense}RL", np.where(achieved, latency, np.nan), applies)
            yield self.rows(f"SA-P{sense}RL", np.where(achieved, latency, _INTERVAL_S), applies)
        established = self.draw("Established-A", 0.2, 1, count) > 0
        following = np.clip(
            self.draw("HDF", 3, 0.5, count) + LONG_RANGE_EFFECT * (dependency == "Long-Range"), 1, 5
        )
        following = np.where(established, following, np.nan)
        yield self.rows("HDF", following, np.isin(dependency, _DEPENDENCIES[1:]))
        for kind in _DEPENDENCIES[1:]:
            yield self.rows(f"Established-{kind[0]}", established.astype(float), dependency == kind)
            yield self.rows(f"HDF-{kind[0]}", following, dependency == kind)
            yield self.rows(f"CA-HDF-{kind[0]}", np.nan_to_num((following - 1) / 4), dependency == kind)
