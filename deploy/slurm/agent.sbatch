#!/bin/bash
# Runs an agent on the GPUs of a Slurm allocation. It exits after being idle for BENCHFLEET_IDLE (default 10m).
#   BENCHFLEET_COORDINATOR=http://head:7400 BENCHFLEET_TOKEN=... sbatch --gpus-per-node=8 deploy/slurm/agent.sbatch
# Extra arguments are passed to the agent. Slurm's *_VISIBLE_DEVICES restrict it to the allocated GPUs.
#SBATCH --job-name=benchfleet
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=06:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

# The spool must persist after the job, so that the node's next agent uploads any unsent measurements.
node_name=${SLURMD_NODENAME:?not set; submit this script with sbatch}
data_directory=${BENCHFLEET_DATA_DIR:-$HOME/.local/share/benchfleet}/nodes/$node_name
exec benchfleet agent --node-name "$node_name" --data-dir "$data_directory" --label "partition=$SLURM_JOB_PARTITION" \
    --exit-when-idle "${BENCHFLEET_IDLE:-10m}" "$@"
