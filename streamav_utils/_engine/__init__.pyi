from .benchmark import Benchmark as Benchmark
from .execution import (
    Execution as Execution,
    damage_key as damage_key,
    execute as execute,
    observation as observation,
)
from .order import case_order as case_order
from .planning import (
    Feature as Feature,
    Job as Job,
    Planned as Planned,
    Score as Score,
    Tools as Tools,
    require_sound as require_sound,
    unscored as unscored,
)
from .run import (
    STORED_ONLY as STORED_ONLY,
    Run as Run,
    Work as Work,
    open_store as open_store,
    own_share as own_share,
    publish as publish,
    resume as resume,
    score_runs as score_runs,
    score_together as score_together,
    system_rollouts as system_rollouts,
)
from .shards import load_cluster as load_cluster, score_in_shards as score_in_shards
from .single import ArrayRollout as ArrayRollout, score_into as score_into
from .torch_state import torch_defaults as torch_defaults
from .workers import (
    CallPool as CallPool,
    Workers as Workers,
    attempt as attempt,
    interruption as interruption,
    pause as pause,
)
