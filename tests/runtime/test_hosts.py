"""Two real processes on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import sceneparse_jax as sp
from sceneparse_jax.cli.main import main

pytestmark = pytest.mark.slow

# `sceneparse`, with a checkpoint at every step. The second process dies as it ends the swarm step given first.
COMMAND = """
import os, signal, sys
from sceneparse_jax.cli.main import main
from sceneparse_jax.runtime import hosts, run

def record(self, lines, record=run.Run._record):
    record(self, lines)
    if not hosts.is_first() and any((x["stage"], x["step"]) == ("swarm", int(sys.argv[1])) for x in lines):
        os.kill(os.getpid(), signal.SIGKILL)

run.CHECKPOINT_SECONDS, run.Run._record = -1, record
sys.exit(main(sys.argv[2:]))
"""


def on_two_hosts(arguments, devices_each, die_at=-1):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices_each), "XLA_FLAGS": ""}
    command = [
        sys.executable,
        "-c",
        COMMAND,
        str(die_at),
        *arguments,
        f"--coordinator=127.0.0.1:{port}",
        "--processes=2",
    ]
    first, second = (subprocess.Popen([*command, f"--process_id={i}"], env=environment) for i in (0, 1))
    try:
        return [process.wait(timeout=900) for process in (first, second)]
    finally:
        for process in (first, second):
            process.kill()
            process.wait()


def history(workdir):
    return [json.loads(line) for line in (workdir / "history.jsonl").read_text().splitlines()]


@pytest.mark.skipif(sys.platform != "linux", reason="JAX joins CPU processes on Linux")
def test_a_killed_run_resumes_on_two_hosts_and_on_one(tiny_data, tiny_flags, tmp_path, capfd):
    def train(name):
        settings = ["--config.pso.iterations=5", "--config.pso.particles=5", "--config.search.tune=false"]
        return ["train", f"--data={tiny_data}", f"--workdir={tmp_path / name}", *tiny_flags, *settings]

    assert main(train("unbroken")) == 0
    assert on_two_hosts(train("two"), devices_each=2, die_at=3) == [1, -signal.SIGKILL]
    printed = capfd.readouterr().err
    assert "another process has stopped" in printed and "Traceback" not in printed
    assert (tmp_path / "two" / "checkpoints" / "swarm.safetensors").exists()
    assert not (tmp_path / "two" / "model.json").exists()
    shutil.copytree(tmp_path / "two", tmp_path / "one")
    assert on_two_hosts(train("two"), devices_each=2) == [0, 0]
    assert main(train("one")) == 0

    expected = sp.load(tmp_path / "unbroken").network
    for workdir in (tmp_path / "two", tmp_path / "one"):
        assert history(workdir) == [pytest.approx(line, abs=1e-3) for line in history(tmp_path / "unbroken")]
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), sp.load(workdir).network, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--processes=2"], "together"),
        (["--coordinator=127.0.0.1", "--processes=2", "--process_id=0"], "a port"),
        (["--coordinator=127.0.0.1:1", "--processes=2", "--process_id=2"], "from 0"),
        (["--slurm"], "srun"),
    ],
)
def test_flags_that_would_wait_for_ever_are_refused(tmp_path, arguments, message, capsys, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **__: pytest.fail("it tried to connect"))
    assert main(["train", f"--data={tmp_path}", f"--workdir={tmp_path}", *arguments]) == 1
    assert message in capsys.readouterr().err
