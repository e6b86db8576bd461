"""Running a network on a device, in batches, at a precision."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from streamav_utils.errors import OutOfMemory, Unavailable, Unscored
from streamav_utils.models.devices import device_type, gpu_advice

_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# About 6 frames. A CPU is slower on larger batches, whose activations are allocated afresh each time.
_CPU_BATCH_VALUES = 1_000_000
# The encoders' activations take about 100 bytes for each input value, so a batch fills a twentieth of a GPU.
_GPU_BYTES_PER_VALUE = 2000
_USUAL_BATCH = 8
_MEMORY_ADVICE = "free some, score fewer --metrics at a time, or choose another `device` in the profile"


def choose_device(setting: str) -> torch.device:
    """Return the torch device for a profile's `device`. Raises `Unavailable` if there is no such device."""
    try:
        return torch.empty(0, device=device_type(setting) if setting == "auto" else setting.lower()).device
    except (RuntimeError, AssertionError, ImportError):
        advice = gpu_advice(setting) or "set the profile's `device` to auto, cpu, mps, cuda or cuda:N"
        raise Unavailable(f"there is no device {setting!r} here; {advice}") from None


def has_native_bf16(setting: str) -> bool:
    """Return whether a profile's `device` has instructions for bf16."""
    kind = device_type(setting)
    if kind == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()  # noqa: SLF001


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
    # MPS, the CPU's allocator and CUDA's libraries raise a plain RuntimeError.
    said = re.search("out of memory|allocate memory|not enough memory|ALLOC_FAILED", str(error))
    return bool(said) or isinstance(error, MemoryError | torch.OutOfMemoryError)


class _AttentionByProducts(TorchFunctionMode):
    """A mode that computes unmasked attention as two matrix products.

    Those use a CPU's bf16 instructions, whereas torch's fused attention can be as slow as in fp32.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        chosen = _attend if func is functional.scaled_dot_product_attention else func
        return chosen(*args, **(kwargs or {}))


def _attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *more: Any, **options: Any
) -> torch.Tensor:
    masked = options.get("attn_mask") is not None or options.get("is_causal")
    if more or masked:
        return functional.scaled_dot_product_attention(query, key, value, *more, **options)
    scale = options.get("scale") or query.shape[-1] ** -0.5
    return (query * scale @ key.mT).softmax(dim=-1) @ value


class Runner:
    """A network on a device, called with NumPy arrays and run in batches.

    A lower precision means autocast: matrix products are narrow, and norms and residual sums stay fp32.
    """

    def __init__(
        self, network: nn.Module, device: torch.device, precision: str, batch_size: int | None
    ) -> None:
        self.network: Any = network.eval().requires_grad_(False).float()
        self.device, self.batch_size = device, batch_size
        self._type = _TYPES[precision]
        for layer in network.modules():
            # Autocast would otherwise cast these again for every batch.
            if isinstance(layer, nn.Linear):
                layer.to(self._type)
        network.to(device)

    def __call__(self, *inputs: np.ndarray, forward: Callable[..., torch.Tensor] | None = None) -> np.ndarray:
        """Return the float32 outputs of the network, or of `forward`, batched along the inputs' first axis.

        A batch that runs out of memory is halved, for this call only.
        """
        outputs: list[np.ndarray] = []
        done, count = 0, len(inputs[0])
        most = self._batch_limit(inputs[0][0].size)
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

    def _batch_limit(self, values: int) -> int:
        """Return how many inputs, each of so many values, to run at once."""
        if self.device.type == "cuda":
            # Not the free memory: another batch size can round differently, and free memory comes and goes.
            room = torch.cuda.get_device_properties(self.device).total_memory // _GPU_BYTES_PER_VALUE
            return self.batch_size or max(1, room // values)
        most = self.batch_size or _USUAL_BATCH
        return min(most, max(1, _CPU_BATCH_VALUES // values)) if self.device.type == "cpu" else most

    def _batch(self, forward: Callable[..., torch.Tensor], inputs: list[np.ndarray]) -> np.ndarray:
        narrow = self._type != torch.float32
        cpu_bf16 = self.device.type == "cpu" and self._type == torch.bfloat16
        with (
            torch.inference_mode(),
            torch.autocast(self.device.type, self._type if narrow else None, narrow),
            _AttentionByProducts() if cpu_bf16 else nullcontext(),
        ):
            return forward(*(torch.tensor(x, device=self.device) for x in inputs)).float().cpu().numpy()
