"""Looking after every round: the boundary, the error rates, and what the rounds pay for."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

from benchmarks import until_settled as simulation
from streamav_utils.analysis import sequential
from streamav_utils.analysis.rounds import judge_until_settled, plan_rounds
from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.metrics.table import METRICS, select_metrics
from streamav_utils.observations import observation_table
from streamav_utils.rollouts import Rollout


@pytest.mark.parametrize(
    ("alpha", "looks", "critical"), [(0.05, 1, 1.960), (0.05, 2, 2.178), (0.05, 5, 2.413), (0.01, 5, 2.986)]
)
def test_the_boundary_is_pococks(alpha, looks, critical):
    assert sequential.boundary(alpha, tuple(range(1, looks + 1))) == approx(critical, abs=1e-3)


def test_a_small_study_has_fewer_looks():
    sizes = {cases: sequential.look_sizes(cases) for cases in (3, 24, 320)}
    assert sizes == {3: (3,), 24: (18, 24), 320: (80, 120, 160, 240, 320)}


def test_one_look_by_hand():
    # Mean 1 and standard deviation sqrt(40 / 39), so the interval is 1 -+ t(0.98, 39) / sqrt(39).
    found = sequential.look(np.array([0.0, 2] * 20 + [np.nan]), 2, 0.2, (40,))
    assert (found.gain, found.low, found.high, found.cases) == approx((1, 0.6598, 1.3402, 40), abs=1e-4)
    assert found.verdict == "better"


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([], "still open"),
        ([4], "still open"),
        ([4] * 4, "still open"),  # t is infinite, yet four heads in a row are no rarity
        ([-4] * 16, "worse"),
        ([0] * 20, "still open"),  # one case in ten could still differ by the whole scale
        ([0] * 40, "within margin"),
    ],
)
def test_cases_that_all_agree_settle_only_when_there_are_enough(gains, verdict):
    assert sequential.look(np.array(gains, dtype=float), 4, 0.4, (20, 40, 80)).verdict == verdict


@pytest.mark.parametrize("cases", [8, 24, 160])
@pytest.mark.parametrize("steps", [1, 4, 48])
def test_equal_systems_on_one_metric_are_called_different_at_most_one_time_in_twenty(cases, steps):
    ours, theirs = np.random.default_rng(0).binomial(steps, 0.3, (2, 2000, cases)) / steps
    assert simulation.is_different(simulation.stop(ours - theirs, margin=0, family=1)).mean() <= 0.05


def test_a_plain_test_at_every_look_would_fail_that():
    gains = np.random.default_rng(0).normal(size=(2000, 160))
    z = [gains[:, :size].sum(axis=1) / np.sqrt(size) for size in sequential.look_sizes(160)]
    assert (np.abs(z) > 1.96).any(axis=0).mean() > 0.1


@pytest.mark.parametrize("margin", [0.05, 0.1, 0.2])
def test_a_gap_made_of_rare_collapses_is_not_called_smaller_than_it_is(margin):
    collapses = np.random.default_rng(0).random((2000, 160)) < margin
    assert (simulation.stop(-1.0 * collapses, margin).verdict == "within margin").mean() <= 0.025


def test_two_thousand_studies_of_the_papers_size():
    assert simulation.false_differences() <= 0.05
    (saved,) = simulation.savings(simulation.SPREAD, [sequential.MARGIN]).to_dict("records")
    assert max(saved["calls, one metric"], saved["calls, all metrics"]) <= 0.5


CASES = [Case(f"c{n}", "p", (Update("P1", 30, "u"),) * (n % 2)) for n in range(160)]
ORDER = [case.case_id for case in CASES]
ROLLOUTS = [Rollout(system, case, None) for system in ("base", "good", "twin") for case in CASES]


class Judge:
    """`good` leads by 2 on VQ and VID. On VSR, systems scatter too widely to settle."""

    def __init__(self, budget=None, failing=(), flag=""):
        self.paid, self.budget, self.failing, self.flag = set(), budget, failing, flag

    def __call__(self, work):
        rows = [self.row(rollout, name) for rollout, names in work for name in names]
        return observation_table(work[0][0], rows)

    def row(self, rollout, name):
        row = {"model_id": rollout.model_id, "case_id": rollout.case.case_id, "track": rollout.case.track}
        row |= {"metric": name, "part": "whole", "start_s": 0, "end_s": 30, "reason": "", "detail": "{}"}
        call, number = (rollout.model_id, name, rollout.case.case_id), ORDER.index(rollout.case.case_id)
        if name in self.failing:
            return row | {"status": self.failing[name], "reason": "it cannot"}
        if call not in self.paid and len(self.paid) == self.budget:
            return row | {"status": "unavailable", "stopped": True, "reason": "waiting for the batch"}
        self.paid.add(call)
        lead = 2 * (rollout.model_id == "good")
        scattered = 1 + 4 * ((number // 2 + (rollout.model_id == "base")) % 2)
        value = {"VQ": 2 + lead, "VID": 3 - lead}.get(name, scattered)
        return row | {"status": "computed", "value": value, "sample": True, "flag": self.flag}

    def run(self, out, metrics="VQ,VID,VSR,NBC", margin=None, rollouts=ROLLOUTS):
        names = select_metrics(metrics)
        plan = plan_rounds(rollouts, names, METRICS, ORDER, "base", margin)
        return judge_until_settled(plan, rollouts, names, METRICS, out, self)

    def counts(self):
        return Counter(call[:2] for call in self.paid)


def test_each_comparison_is_paid_for_until_it_is_settled(tmp_path, capsys):
    judge = Judge()
    assert judge.run(tmp_path)
    # Equal scores take 40 pairs to come within the margin: one round of both tracks, or three of one.
    assert judge.counts() == {
        **{(system, "VQ"): 40 for system in ("base", "good", "twin")},
        **{("base", "VID"): 40, ("good", "VID"): 20, ("twin", "VID"): 40},
        **{(system, "VSR"): 80 for system in ("base", "good", "twin")},
    }
    said = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "good VID 2.000 1.218 2.782 0.400 20 1 better" in said  # lower is better; 4 ln(50) / 20 = 0.782
    assert "twin VQ 0.000 -0.391 0.391 0.400 40 1 within margin" in said
    assert sum(line.endswith("80 5 undecided") for line in said) == 2
    assert sequential.load_plan(tmp_path).family == 6


def test_a_round_that_waits_is_not_looked_at_and_resumes_to_the_same_end(tmp_path, capsys):
    whole, halting = Judge(), Judge(budget=0)
    whole.run(tmp_path / "whole")
    ending = capsys.readouterr().out.partition("Against")[2]
    while not halting.run(tmp_path / "halting"):
        assert "is not finished: waiting for the batch" in capsys.readouterr().err
        halting.budget += 200
    assert halting.budget == 600 and halting.paid == whole.paid
    assert capsys.readouterr().out.partition("Against")[2] == ending


def test_a_failing_judge_ends_the_rounds_and_a_missing_sense_does_not(tmp_path, capsys):
    assert not Judge(failing={"VQ": "evaluator_failure"}).run(tmp_path, "VQ")
    assert "Round 1 is not finished: most of its questions failed" in capsys.readouterr().err
    assert Judge(failing={"AQ": "unavailable"}).run(tmp_path, "VQ,AQ")
    said = capsys.readouterr()
    assert said.out.count("undecided") == 2 and "judged under another plan" in said.err


def test_a_case_that_one_system_lacks_holds_up_no_round(tmp_path):
    judge = Judge()
    judge.run(tmp_path, "VQ", rollouts=ROLLOUTS[:160] + ROLLOUTS[162:320])
    assert judge.counts() == {("base", "VQ"): 40, ("good", "VQ"): 38}


def test_a_weak_judge_calls_nothing_better(tmp_path, capsys):
    Judge(flag="weak_judge").run(tmp_path, "VQ")
    assert capsys.readouterr().out.count("none: the judge is too weak weak_judge") == 2


def test_metrics_that_come_with_another_follow_it_and_are_not_tested(tmp_path):
    judge = Judge()
    judge.run(tmp_path, "VIF", margin=0.5)
    assert sequential.load_plan(tmp_path).metrics == ["VIF"]
    assert judge.counts()["good", "Initial-VIF"] == judge.counts()["good", "VIF"] < 80


@pytest.mark.parametrize(
    ("rollouts", "metrics", "baseline", "margin", "cause"),
    [
        (ROLLOUTS, ["VQ"], "Base", None, "one of the source's systems: base, good, twin"),
        (ROLLOUTS, ["VQ"], None, None, "needs --baseline"),
        (ROLLOUTS[:160], ["VQ"], "base", None, "holds only base"),
        (ROLLOUTS, ["NBC"], "base", None, "none of these metrics makes any"),
        (ROLLOUTS[::2], ["VUF"], "base", None, "none of these metrics makes any"),
        (ROLLOUTS, ["VQ"], "base", 10, "from 0 to 0.5, not 10"),
    ],
)
def test_a_plan_that_could_settle_nothing_is_refused(rollouts, metrics, baseline, margin, cause):
    with pytest.raises(InputError, match=cause):
        plan_rounds(rollouts, metrics, METRICS, ORDER, baseline, margin)
