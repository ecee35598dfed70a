"""Tasks as separate processes, through submitit: on this machine, or on Slurm."""

import collections
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import submitit
from submitit.core.utils import FailedJobError
from tqdm.auto import tqdm

from sceneparse_jax import optim
from sceneparse_jax.errors import InputError

Tasks = Mapping[str, Callable[[], None]]  # one job's, by name

_GPUS = "CUDA_VISIBLE_DEVICES"
_REQUEUES = 20  # after running out of time
_LOCAL_MINUTES = 365 * 24 * 60
_POLL_SECONDS = 0.05


class Cluster(NamedTuple):
    """Where jobs run."""

    slurm: bool = False
    jobs: int | None = None  # at once: by default 1 here, since a job uses every device, and 64 on Slurm
    minutes: int = 240  # on Slurm, after which a job is requeued and resumes
    sbatch: Mapping[str, str] = {}  # options such as {"partition": "gpu"}

    def check(self) -> None:
        if self.slurm and not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError("Slurm's sbatch and srun are not on the PATH. Run on a login node, or without --slurm.")
        if self.sbatch and not self.slurm:
            raise InputError("--sbatch has no effect without --slurm. Give both or neither.")


class _Job(submitit.helpers.Checkpointable):
    """Requeued, it starts from the top, and its tasks resume from their own checkpoints."""

    def __init__(self, tasks: Tasks, local: bool) -> None:
        self.tasks, self.local, self.gpus = tasks, local, os.environ.get(_GPUS)

    def __call__(self) -> dict[str, str]:
        if self.local:  # submitit hides every GPU from a local job
            os.environ.pop(_GPUS, None)
            os.environ.update({} if self.gpus is None else {_GPUS: self.gpus})
        optim.use_all_cores()
        print(f"Devices: {optim.describe_devices()}")
        errors = {}
        for name, task in self.tasks.items():
            try:
                task()
            except Exception as error:
                traceback.print_exc()
                errors[name] = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return errors


def run_jobs(jobs: Sequence[Tasks], cluster: Cluster, folder: Path, description: str) -> dict[str, str]:
    """Waits for all jobs, and returns why each task that failed did. Interrupted, it cancels those still running."""
    waiting = collections.deque(jobs)
    running: list[tuple[submitit.Job, Tasks]] = []
    errors: dict[str, str] = {}
    try:
        with tqdm(total=len(jobs), desc=description, unit="job", disable=None, leave=False) as bar:
            while waiting or running:
                while waiting and len(running) < (cluster.jobs or (64 if cluster.slurm else 1)):
                    running.append((_submit(waiting[0], cluster, folder), waiting.popleft()))
                time.sleep(_POLL_SECONDS * (20 if cluster.slurm else 1))
                for job, tasks in [entry for entry in running if entry[0].done()]:
                    errors |= _errors(job, tasks)
                    running.remove((job, tasks))
                    bar.update()
    finally:
        for job, _ in running:
            job.cancel(check=False)
    return errors


def _submit(tasks: Tasks, cluster: Cluster, folder: Path) -> submitit.Job:
    if cluster.slurm:
        executor = submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=_REQUEUES)
        executor.update_parameters(
            name="sceneparse", timeout_min=cluster.minutes, slurm_additional_parameters=dict(cluster.sbatch)
        )
    else:
        executor = submitit.AutoExecutor(folder, cluster="local")
        executor.update_parameters(timeout_min=_LOCAL_MINUTES)
    try:
        return executor.submit(_Job(tasks, not cluster.slurm))
    except FailedJobError as error:
        raise InputError(f"Slurm refused a job: {str(error).strip()} See --sbatch and --minutes.") from error


def _errors(job: submitit.Job, tasks: Tasks) -> dict[str, str]:
    errors = dict.fromkeys(tasks, "Its job was killed, perhaps for lack of memory.")
    if job.paths.result_pickle.exists():
        errors = dict.fromkeys(tasks, "Its job failed.") if job.exception() else job.result()
    if errors:
        print(f"Job {job.job_id} failed. Its log: {job.paths.stderr}", file=sys.stderr)
    return errors
