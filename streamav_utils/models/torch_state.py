"""Scoring under torch's own defaults, whatever the program around it has set."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_threads_inside = 0
_callers_settings = ExitStack()


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Run a block without gradients, autocast or the caller's default device, type and matrix precision.

    The last two belong to the whole process, so they are put back when the last thread leaves.
    """
    global _threads_inside
    if "torch" not in sys.modules:
        yield
        return
    import torch

    with _lock:
        if not _threads_inside:
            _reset_process(_callers_settings)
        _threads_inside += 1
    try:
        with ExitStack() as thread:
            thread.enter_context(torch.inference_mode(False))
            thread.enter_context(torch.no_grad())
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")):
                thread.enter_context(torch.autocast(kind, enabled=False))
            if torch.get_default_device().type != "cpu":
                thread.enter_context(torch.device("cpu"))
            yield
    finally:
        with _lock:
            _threads_inside -= 1
            if not _threads_inside:
                _callers_settings.close()


def _reset_process(undo: ExitStack) -> None:
    """Reset torch's default type and matrix precisions, and add to `undo` what puts the caller's back."""
    import torch

    def reset(owner: object, name: str, default: object) -> None:
        if (callers := getattr(owner, name)) != default:
            undo.callback(setattr, owner, name, callers)
            setattr(owner, name, default)

    undo.callback(torch.set_default_dtype, torch.get_default_dtype())
    torch.set_default_dtype(torch.float32)
    backends: Any = torch.backends  # its types lack the operations
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # An operation inherits its backend's precision, so its own shows only once that is reset.
    for backend in (backends, cudnn, mkldnn):
        reset(backend, "fp32_precision", "none")
    defaults = dict.fromkeys((backends.cuda.matmul, mkldnn.matmul, mkldnn.conv, mkldnn.rnn), "none")
    defaults |= dict.fromkeys((cudnn.conv, cudnn.rnn), "tf32")
    callers = {operation: operation.fp32_precision for operation in defaults}
    if callers == defaults:
        return
    for operation, precision in callers.items():
        undo.callback(setattr, operation, "fp32_precision", precision)
    # torch's older flags must agree with these. It refuses to read them if the caller set only the newer.
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        reset(cudnn, "allow_tf32", True)
    for operation, precision in defaults.items():
        operation.fp32_precision = precision


def use_one_core() -> None:
    """Limit torch to one core in this thread. Each of many threads would otherwise start a thread for every core."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # a thread's first call would undo the limit
        threadpool_limits(1, "openmp")  # `torch.set_num_threads` would reach the caller's later threads too


def gpu_follower() -> Callable[[], None] | None:
    """Return what moves a new thread to this thread's GPU, or None where that is the first, on which it starts."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and (number := torch.cuda.current_device()):
        return lambda: torch.cuda.set_device(number)
    return None


def as_array(values: Any) -> np.ndarray:
    """Return numbers, an array or a tensor on any device as an array of floats."""
    return np.asarray(values.detach().float().cpu() if hasattr(values, "detach") else values, float)
