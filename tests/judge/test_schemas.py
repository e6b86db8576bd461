"""The official reply schemas, and the verdicts that were stored before them."""

from dataclasses import replace

import pytest
from support.judge_cases import JUDGED, PROGRESSIVE, interactive
from support.judge_server import example

from streamav_utils import Scorer
from streamav_utils.files import digest
from streamav_utils.judge.estimate import estimate
from streamav_utils.profiles import load_profile
from streamav_utils.rollouts import Rollout

RESPONSE = "metric started fulfillment_score onset_latency_s target_achievement_latency_s evidence reason"
# From workers/mllm/schemas.py of StreamAVBench-Code at 550c897.
OFFICIAL = {
    "VQ": "visual_fidelity subject_integrity motion_naturalness visual_artifacts reason",
    "AQ": "audio_naturalness audio_artifacts reason",
    **dict.fromkeys(["VIF", "AIF", "VID", "AID"], "answers id reason score"),
    **dict.fromkeys(["VUF", "AUF"], RESPONSE),
    "PVC": "score generation_break deformation object_disappear reason",
    "PAC": "score audio_break audio_artifact reason",
    "VSR": "subject_retention score reason environment_retention score reason",
    "ASR": "audio_retention_score reason",
    "HDF": "source_state_established dependency_following_score reason",
}


def in_order(schema):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield name, inner
        yield from in_order(inner)


def verdict_features(scorer, video):
    plans = [scorer.plan(Rollout("s", case, video)) for case in (PROGRESSIVE, interactive(2))]
    return plans, [f for _, planned in plans for item in planned for f in item.features if f.verdict]


def test_the_server_gets_the_official_fields_in_order(server, backend, video):
    for case in (PROGRESSIVE, interactive(2)):
        Scorer(server.profile(backend), JUDGED, 2).score(video, case=case)
    sent = {request.question: list(in_order(request.schema)) for request in server.requests}
    assert {name: " ".join(field for field, _ in fields) for name, fields in sent.items()} == OFFICIAL
    rating = {"type": "integer", "enum": [1, 2, 3, 4, 5]}
    for name, inner in (field for fields in sent.values() for field in fields):
        if name in ("reason", "evidence", "id"):
            assert inner == {"type": "string", "minLength": 1}
        elif name.endswith("latency_s"):
            assert inner["anyOf"][0] == {"type": "number", "minimum": 0, "maximum": 1.5, "multipleOf": 0.5}
        elif name.endswith(("score", "_naturalness", "_artifacts")):
            assert inner.get("anyOf", [inner])[0] == rating
    assert not any("First give `reason`" in request.system for request in server.requests)


@pytest.mark.parametrize(
    ("profile", "keys", "identity"),
    [
        ("paper", "c4d4dd3e762550ae", "4c024b2189532393"),
        ("omni", "0f6359e3180511f9", "bf2e8d92b8097c1e"),
    ],
)
def test_the_first_releases_keys_are_still_looked_up(video, profile, keys, identity):
    """The digests are of what commit 7880123 gives for the same plans."""
    plans, features = verdict_features(Scorer(profile, JUDGED, 2), video)
    media = replace(plans[0][0].media, content_hash="clock")
    assert digest(sorted({feature.key(media, *feature.earlier) for feature in features}))[:16] == keys
    assert digest(load_profile(profile).judge.identity())[:16] == identity


def test_earlier_verdicts_serve_and_are_marked_until_asked_again(server, video):
    keeping, asking = (
        Scorer(server.profile(reask_earlier=again), ["VQ", "VUF"], 2) for again in (False, True)
    )
    plans, features = verdict_features(keeping, video)
    for feature in features:
        (request,) = feature.earlier
        record = {"verdict": example(request["schema"]), "request": request, "repeat": 0}
        keeping.tools.cache.put(feature.key(plans[0][0].media, request), record)

    kept, again = (estimate(one.tools, verdict_features(one, video)[0]) for one in (keeping, asking))
    assert (kept.calls, kept.cached, again.calls, again.cached) == (0, 10, 10, 0)
    said = "10 stored verdicts were asked with the earlier field order (VQ 6, VUF 4). They are"
    assert f"{said} kept and marked" in str(kept)
    assert f"{said} asked again" in str(again)

    for scorer, flag, calls in ((keeping, "earlier_question", 0), (asking, "", 10), (keeping, "", 10)):
        scored = scorer.score(video, case=interactive(2)).query("status == 'computed'")
        assert (scored["value"].tolist(), set(scored["flag"]), len(server.requests)) == (
            [4] * 10,
            {flag},
            calls,
        )
        assert scored["reason"].str.contains("earlier field order").all() == bool(flag)
