import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT


def test_the_rewritten_model_trains_as_jaxs_does_on_four_devices():
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, str(ROOT / "docs/examples/flax_rewrite.py")]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    own, ours = (list(map(float, re.findall(r"[\d.]+", line))) for line in done.stdout.splitlines())
    assert ours[:2] == pytest.approx(own[:2], abs=1e-3)
    assert ours[1] < ours[0] / 10
    assert ours[2] <= 1.1 * own[2]
