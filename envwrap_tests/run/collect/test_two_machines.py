"""`collect` on a Ray cluster whose nodes share no folder, and whose network fails."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

import envwrap
from envwrap_tests.support import two_machines
from envwrap_tests.support.helpers import assert_same, contents, environment, lacking


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("EXHAUSTIVE"), reason="it waits for minutes until Ray gives a node up")
def test_a_link_that_is_cut_briefly_and_then_for_long_changes_nothing(tmp_path):
    if not importlib.util.find_spec("ray"):
        lacking("Ray is not installed")
    isolated = ["unshare", "-rnmpf", "--kill-child", "--mount-proc"]
    if not shutil.which("ip") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces cannot be made here")
    with tempfile.TemporaryDirectory() as local:  # short enough for a Unix socket
        command = [sys.executable, "-m", two_machines.__name__, local, tmp_path / "cluster", "10", "90"]
        subprocess.run([*isolated, *command], env=environment(), check=True)
    envwrap.collect("pusht", tmp_path / "local", two_machines.EPISODES, workers=0, **two_machines.OPTIONS)
    assert_same(contents(tmp_path / "cluster"), contents(tmp_path / "local"))
