"""The device cases, on the simulated device and on any real one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration as registration

from gan_ratio.core.devices import find_device


@pytest.mark.parametrize("part", ["every_command", "not every_command"])
@pytest.mark.parametrize("device", sorted({"sim", find_device().type} - {"cpu"}))
def test_cases(device, part):
    """In a process of their own, since a simulated device cannot be taken out of torch again."""
    if device == "sim" and not hasattr(registration, "_setup_privateuseone_for_python_backend"):
        pytest.skip("this torch is too old to simulate a device")
    cases = Path(__file__).with_name("cases.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:xdist", cases, "-k", part],
        env=os.environ | {"GAN_RATIO_DEVICE": device},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gpu_benchmark_runs_on_a_cpu(tmp_path):
    script = Path(__file__).parents[2] / "experiments/gpu.py"
    done = subprocess.run(
        [sys.executable, script, "steps", "quality", "--quick", "--device", "cpu"],
        env=os.environ | {"GAN_RATIO_RESULTS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "| ours |" in done.stdout
    assert "| default |" in done.stdout
