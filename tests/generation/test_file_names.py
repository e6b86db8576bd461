"""A video's name holds a digest of its inputs, so a change to that digest makes users generate it again."""

import pytest
from support.stand_ins import case

from streamav_utils import generation

FOLEY = {"checkout": "/foley", "paths": {"weights": "weights"}}
SCRIPT = {
    "kind": "command",
    "checkout": "/model",
    "frame_grid": {"first": 9, "next": 12, "fps": 16},
    "launch": {"arguments": ["run.py", "{prompt_file}"], "output": "out.mp4", "prompt_file": "jsonl"},
}


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        (SCRIPT, "a-seed0-c055e7833b.mp4"),
        (SCRIPT | {"foley": FOLEY}, "a-seed0-9a7c05afa5.mp4"),
        ({"kind": "python", "generator": "model:Model", "options": {"steps": 4}}, "a-seed0-52f8de35be.mp4"),
        ({"kind": "web", "start_s": 2, "fps": 24}, "a-seed0-0c518ccf56.mp4"),
        ({"kind": "existing", "foley": FOLEY}, "a-seed0-9b388e4ab5.mp4"),
    ],
)
def test_a_video_keeps_the_name_that_earlier_versions_gave_it(recipe, name, tmp_path):
    plan = generation.plan({"name": "mine", "recipe": recipe}, [case("a", 12, "rain", "sun")], tmp_path)
    assert plan.status().video_path[0].name == name
