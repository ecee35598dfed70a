import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

ON_THREE_DEVICES = """
import jax
from sceneparse_jax.runtime import parallel

def places():
    return list(parallel.thread_map(lambda x: jax.jit(abs)(x).device.id, range(7), "images"))

print(places())
parallel.accelerators = jax.local_devices
print(places())
"""


def test_images_take_turns_on_accelerators_but_stay_on_one_cpu_device():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    printed = subprocess.check_output([sys.executable, "-c", ON_THREE_DEVICES], env=environment, text=True)
    assert printed.splitlines() == [str([0] * 7), str([0, 1, 2, 0, 1, 2, 0])]
