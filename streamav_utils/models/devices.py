"""Which device the models run on, and why a GPU that is present cannot be used."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamav_utils.profiles import Profile

# The oldest driver that runs each major version of CUDA, from NVIDIA's compatibility table.
_OLDEST_DRIVER = {12: 525, 13: 580}
# Those of NVIDIA, AMD and WSL.
_GPU_FILES = (Path("/dev/nvidiactl"), Path("/dev/kfd"), Path("/dev/dxg"))
_OTHER_BUILD = "install torch, torchvision and torchaudio built for {} (see pytorch.org/get-started)"


def device_type(setting: str) -> str:
    """Return `cuda`, `mps` or `cpu` for a profile's `device`.

    torch is slow to import, so it is not imported where there can be no GPU.
    """
    if setting != "auto":
        return setting.partition(":")[0].lower()
    has_driver = shutil.which("nvidia-smi") or any(map(Path.exists, _GPU_FILES))
    if sys.platform == "linux" and not has_driver and "torch" not in sys.modules:
        return "cpu"
    import torch

    if _cuda_works():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def every_gpu(setting: str) -> list[str]:
    """Return the numbers of the working GPUs, or none if a profile's `device` names one, or another kind."""
    if ":" in setting or device_type(setting) != "cuda":
        return []
    import torch

    return [str(number) for number in range(torch.cuda.device_count()) if _cuda_works(number)]


def device_lines(profile: "Profile") -> list[str]:
    """Return a line that names the models' device, and a warning if a GPU is present but unusable."""
    kind = device_type(profile.device)
    if advice := gpu_advice(profile.device):
        return [f"Device: {profile.device if kind == 'cuda' else kind}", f"warning: {advice}"]
    if kind != "cuda":
        return [f"Device: {kind}"]
    import torch

    number = profile.device.partition(":")[2] or "0"
    present = number.isdecimal() and int(number) < torch.cuda.device_count()
    name = torch.cuda.get_device_name(int(number)) if present else "which is absent"
    count = len(every_gpu(profile.device))
    return [f"Device: cuda:{number} ({name})" + f", the first of {count} GPUs" * (count > 1)]


def gpu_advice(setting: str) -> str | None:
    """Return why torch cannot use the NVIDIA GPU and what to do, or None if it can or none is wanted."""
    if (
        setting.partition(":")[0].lower() not in ("auto", "cuda")
        or not (card := _nvidia_gpu())
        or _cuda_works()
    ):
        return None
    import torch

    name, driver = card
    built = torch.version.cuda
    oldest = _OLDEST_DRIVER.get(int(built.partition(".")[0]), 0) if built else 0
    if not built:
        why = f"torch {torch.__version__} has no CUDA; {_OTHER_BUILD.format('CUDA')}"
    elif torch.cuda.is_available():
        why = f"torch {torch.__version__} has no code for so old a GPU; {_OTHER_BUILD.format('CUDA 12.6')}"
    elif int(driver.partition(".")[0]) < oldest:
        why = (
            f"torch is built for CUDA {built}, which needs driver {oldest}, and this one is {driver}; "
            f"update the driver, or {_OTHER_BUILD.format('CUDA 12.6')}"
        )
    elif (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        why = f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides it; unset that to use it"
    else:
        why = "CUDA does not start; `python -c 'import torch; torch.cuda.init()'` gives its reason"
    return f"this machine's {name} is not used: {why}"


def _nvidia_gpu() -> tuple[str, str] | None:
    """Return the first NVIDIA GPU's name and driver version, or None if there is none."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = listed.partition("\n")[0].rpartition(", ")
    return (name, driver) if name else None


def _cuda_works(number: int | None = None) -> bool:
    """Return whether torch can run kernels on a GPU, by default its current one."""
    import torch

    if not torch.cuda.is_available():
        return False
    # torch calls a GPU available even where it has no kernels for it, and fails at the first one.
    built_for = [
        int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list() if "_" in name
    ]
    major, minor = torch.cuda.get_device_capability(number)
    return 10 * major + minor >= min(built_for, default=0)
