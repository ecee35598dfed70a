#!/usr/bin/env bash
# One training run on several nodes, with a task for each GPU. Requeued, it resumes.
#
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 launch/train.sbatch --data DIR --workdir RUN
#
#SBATCH --job-name=sceneparse
#SBATCH --requeue
#SBATCH --open-mode=append

exec srun --kill-on-bad-exit sceneparse train --slurm "$@"
