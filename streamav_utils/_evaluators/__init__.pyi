from .aesthetics import CLIP_VIEW as CLIP_VIEW
from .alignment import alignment_features as alignment_features, alignment_score as alignment_score
from .consistency import SMALL_VIEW as SMALL_VIEW
from .judged_cases import (
    load_written_cases as load_written_cases,
    save_written_cases as save_written_cases,
    updates_question as updates_question,
    write_checklists as write_checklists,
)
from .judged_parts import Asked as Asked, Scoring as Scoring, judged_rows as judged_rows
from .judged_questions import FLAGS as FLAGS
from .own import Clip as Clip, Definition as Definition, Result as Result, metric as metric
from .planner import plan as plan
from .published_examples import EXAMPLES as EXAMPLES, self_check as self_check
from .selection import Selection as Selection, default_metrics as default_metrics, select as select
from .sound import flag_partial_sound as flag_partial_sound
from .streamav import streamav_bench as streamav_bench
