"""Two real processes on loopback."""

import contextlib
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
from sceneparse_jax.errors import InputError
from sceneparse_jax.runtime import hosts

pytestmark = pytest.mark.slow

# `sceneparse`, with a checkpoint at every step. The second process dies as it ends the swarm step given first.
# Its features are all one bit off, as they may be on other hardware.
COMMAND = """
import os, signal, sys
import numpy as np
from sceneparse_jax.cli.main import main
from sceneparse_jax.models import region_graph
from sceneparse_jax.runtime import hosts, run

def record(self, lines, record=run.Run._record):
    record(self, lines)
    if not hosts.is_first() and any((x["stage"], x["step"]) == ("swarm", int(sys.argv[1])) for x in lines):
        os.kill(os.getpid(), signal.SIGKILL)

def features(*arguments, exact=region_graph.region_features):
    found = exact(*arguments).astype(np.float32)
    return found if hosts.is_first() else np.nextafter(found, np.float32(np.inf))

region_graph.region_features = features
run.CHECKPOINT_SECONDS, run.Run._record = -1, record
sys.exit(main(sys.argv[2:]))
"""

# Checks what passes between the processes. Then each is sent SIGTERM.
EXCHANGES = """
import os, signal, sys, time
import jax.numpy as jnp, numpy as np, pytest
from sceneparse_jax.errors import InputError
from sceneparse_jax.rules import Rule
from sceneparse_jax.runtime import hosts, parallel

coordinator, _, own = (argument.partition("=")[2] for argument in sys.argv[-3:])
hosts.join(coordinator, 2, own := int(own))

def result(item):
    return item, own, np.random.default_rng(item).random(item * 70_000 if item == 9 else item), None

for count in 0, 1, 37:
    done = []
    results = list(parallel.shared_map(lambda item: done.append(item) or result(item), range(count), ""))
    assert sorted(done) == list(range(own, count, 2))
    assert [each[:2] for each in results] == [(item, item % 2) for item in range(count)]
    assert all(each[2].tobytes() == result(each[0])[2].tobytes() for each in results)

rule, array = hosts.agree((Rule("a", "below", str(own)), jnp.full(3, own + 1, jnp.bfloat16)))
assert isinstance(rule, Rule) and rule[2] == "0" and array.tolist() == [1] * 3

def refuse(item):
    if item == 3:
        raise InputError("image 3 is damaged")

with pytest.raises(InputError, match="image 3"):
    list(parallel.shared_map(refuse, range(5), ""))
with pytest.raises(Exception, match="cannot pass"):
    hosts.exchange(len)
hosts.agree(True)
time.sleep(0.3 * (1 - own))  # the first process serves the other, which must not lose it while it lives
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(5)
"""


def on_two_hosts(arguments, devices_each, die_at=-1, program=COMMAND):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices_each)}
    command = [
        sys.executable,
        "-c",
        program,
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
def test_a_killed_run_resumes_on_two_hosts_and_on_one(tiny_data, brief_flags, tmp_path, capfd):
    def train(name):
        settings = ["--config.pso.iterations=5", "--config.pso.particles=5", "--config.search.tune=false"]
        return ["train", f"--data={tiny_data}", f"--workdir={tmp_path / name}", *brief_flags, *settings]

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


@pytest.mark.skipif(sys.platform != "linux", reason="JAX joins CPU processes on Linux")
def test_processes_share_work_and_refusals_and_obey_sigterm():
    assert on_two_hosts([], devices_each=1, program=EXCHANGES) == [-signal.SIGTERM] * 2


@pytest.mark.parametrize(
    ("host", "address", "chosen", "expected"),
    [
        ("node1", "127.0.1.1", "", "[::]:8476"),
        ("node1", "127.0.1.1", "192.0.2.7:8476", "192.0.2.7:8476"),
        ("node1", "192.0.2.7", "", "node1:8476"),
        ("localhost", "127.0.0.1", "", "localhost:8476"),
        ("127.0.1.1", "127.0.1.1", "", "127.0.1.1:8476"),
        ("[::1]", "::1", "", "[::1]:8476"),
        ("node1", None, "", None),
    ],
)
def test_the_first_process_listens_where_the_others_look(host, address, chosen, expected, monkeypatch, caplog):
    """Nothing is looked up or opened: the resolver and JAX are both replaced."""

    def resolve(*_):
        if address is None:
            raise socket.gaierror
        return [(None, None, None, "", (address, 0))]

    given = {}
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(hosts, "_initialise", given.update)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", chosen)
    with contextlib.nullcontext() if expected else pytest.raises(InputError, match="no address"):
        hosts.join(f"{host}:8476", 2, 0)
    assert given.get("coordinator_bind_address") == expected
    assert ("all its networks" in caplog.text) == (expected == "[::]:8476")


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
