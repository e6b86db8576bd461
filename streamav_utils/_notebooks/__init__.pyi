from .running import (
    Call as Call,
    NotebookError as NotebookError,
    run_all as run_all,
    run_one as run_one,
    warm_kernels as warm_kernels,
)
from .stale import assigned as assigned, forget_after_error as forget_after_error
