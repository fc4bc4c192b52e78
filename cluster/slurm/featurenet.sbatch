#!/bin/bash
# Run one featurenet command on a SLURM allocation. See README.md beside this file.
#
#   sbatch --nodes 4 --mem 32G featurenet.sbatch embed data.zarr --run run.zarr -o features.csv
#
#SBATCH --job-name=featurenet
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
# Memory is left to the command line: a --mem here would make --mem-per-cpu there fatal.
# A lost node must not end the job, and a requeued job resumes from its --run.
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# This script runs on the allocation's first node, which becomes the head. Jobs that share it need their own ports.
head=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
port=$((20000 + SLURM_JOB_ID % 10000))
others=$((SLURM_JOB_NUM_NODES - 1))

featurenet node --make-key >/dev/null

if ((others > 0)); then
    # Ask another node for the head's address, since a machine's own name often maps to loopback.
    head=$(srun --nodes=1 --ntasks=1 --exclude="$SLURMD_NODENAME" getent ahostsv4 "$head" | awk 'NR == 1 {print $1}')
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        --no-kill --kill-on-bad-exit=0 --wait=0 \
        featurenet node --join "$head:$port" --wait 300 >/dev/null &
else
    head=127.0.0.1
fi

# On SLURM's SIGTERM, outlive the job while it lets go of its run.
trap : TERM
featurenet node --host "$head" --dask-port "$port" --ray-port 0 --dashboard \
    --nodes "$SLURM_JOB_NUM_NODES" --wait 300 -- featurenet "$@"

# The other nodes leave by themselves once the head has. Give them a moment, or SLURM reports them as cancelled.
((others == 0)) || timeout 15 tail --pid=$! -f /dev/null || true
