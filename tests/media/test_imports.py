"""Every command, and a generator's own environment, imports `media`, so it must load no heavy library."""

import subprocess
import sys


def test_media_and_generation_import_no_heavy_library():
    program = "import sys, streamav_utils.media, streamav_utils.generation; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "streamav_utils.media" in loaded
    assert not loaded & {"torch", "scipy", "librosa", "matplotlib", "streamav_utils.metrics"}
