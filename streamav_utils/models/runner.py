"""Running a network on a device, in batches, at a precision."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from streamav_utils.errors import OutOfMemory, Unavailable, Unscored
from streamav_utils.models.attention import AttentionByProducts
from streamav_utils.models.devices import device_type, gpu_advice

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# About 6 frames. A CPU is slower on larger batches, whose activations are allocated afresh each time.
_CPU_BATCH_VALUES = 1_000_000
_MEMORY_ADVICE = "free some, score fewer --metrics at a time, or choose another `device` in the profile"


def choose_device(setting: str) -> torch.device:
    try:
        return torch.empty(0, device=device_type(setting) if setting == "auto" else setting.lower()).device
    except (RuntimeError, AssertionError, ImportError):
        advice = gpu_advice(setting) or "set the profile's `device` to auto, cpu, mps, cuda or cuda:N"
        raise Unavailable(f"there is no device {setting!r} here; {advice}") from None


def has_native_bf16(setting: str) -> bool:
    kind = device_type(setting)
    if kind == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def undisturbed() -> Iterator[None]:
    """Load a model without drawing on the caller's random numbers or showing its libraries' warnings.

    Raises `OutOfMemory`.
    """
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        raise OutOfMemory(f"the model ran out of memory as it loaded; {_MEMORY_ADVICE}") from None


def _is_out_of_memory(error: Exception) -> bool:
    """MPS, the CPU's allocator and CUDA's libraries raise a plain RuntimeError."""
    said = re.search("out of memory|allocate memory|not enough memory|ALLOC_FAILED", str(error))
    return bool(said) or isinstance(error, MemoryError | torch.OutOfMemoryError)


class Runner:
    """A lower precision means autocast: matrix products are narrow, norms and residual sums fp32."""

    def __init__(self, network: nn.Module, device: torch.device, precision: str, batch_size: int) -> None:
        self.network: Any = network.eval().requires_grad_(False).float()
        self.device, self.batch_size = device, batch_size
        self._type = _TYPES[precision]
        for layer in network.modules():
            # Autocast would otherwise cast these again for every batch.
            if isinstance(layer, nn.Linear):
                layer.to(self._type)
        network.to(device)

    def __call__(self, *inputs: np.ndarray, forward: Callable[..., torch.Tensor] | None = None) -> np.ndarray:
        """The network, or `forward`, over the inputs' first axis, as float32.

        A batch that finds no memory is halved, for this call only.
        """
        outputs: list[np.ndarray] = []
        done, count = 0, len(inputs[0])
        most = max(1, _CPU_BATCH_VALUES // inputs[0][0].size) if self.device.type == "cpu" else count
        most = min(most, self.batch_size)
        while done < count:
            size = min(most, count - done)
            try:
                outputs.append(self._batch(forward or self.network, [x[done : done + size] for x in inputs]))
                done += size
            except (RuntimeError, MemoryError) as error:
                if not _is_out_of_memory(error):
                    raise
                if size == 1:
                    raise Unscored(
                        f"{self.device} ran out of memory on a single input; {_MEMORY_ADVICE}"
                    ) from None
                most = size // 2
        return np.concatenate(outputs)

    def _batch(self, forward: Callable[..., torch.Tensor], inputs: list[np.ndarray]) -> np.ndarray:
        narrow = self._type != torch.float32
        cpu_bf16 = self.device.type == "cpu" and self._type == torch.bfloat16
        with (
            torch.inference_mode(),
            torch.autocast(self.device.type, self._type if narrow else None, narrow),
            AttentionByProducts() if cpu_bf16 else nullcontext(),
        ):
            return forward(*(torch.tensor(x, device=self.device) for x in inputs)).float().cpu().numpy()
