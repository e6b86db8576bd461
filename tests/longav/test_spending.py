"""LongAV-Compass's questions under the cap, and through batch jobs."""

import json

from support.judge_server import Fault
from support.longav import script, verdict

from streamav_utils.longav import LongAVScorer

METRICS = "VQA,VQ,Cont,Trans,Hol,Audio"


def test_the_cap_is_passed_by_less_than_one_call(server, video, tmp_path):
    """A call is estimated at $0.012 and billed at $0.19."""
    server.script = lambda request: Fault(
        delay_s=0.05, text=json.dumps(verdict(request)), thought_tokens=16_000
    )
    scorer = LongAVScorer(server.profile(usd_per_million_output_tokens=12), METRICS, max_cost=0.25)
    assert scorer.score(video, script(tmp_path))["stopped"].any()
    assert len(server.requests) == 2


def test_a_batch_gives_the_scores_of_direct_calls(server, video, tmp_path):
    case = script(tmp_path)
    direct = LongAVScorer(server.profile(), METRICS, cache=tmp_path / "direct").score(video, case)
    scorer = LongAVScorer(server.profile(route="batch"), METRICS)
    assert scorer.score(video, case)["stopped"].any()
    server.finish_jobs()
    assert scorer.score(video, case)["value"].equals(direct["value"])
    assert [len(job.keys) for job in server.jobs] == [10]
