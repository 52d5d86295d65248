#!/bin/bash
# Starts Ray on every node of a Slurm job, and runs a command there. Before the time limit it stops
# the command and requeues the job, and the command then goes on from the work in its store.
#
#   sbatch --nodes=4 --cpus-per-task=64 --gpus-per-node=4 --mem=200G --time=4:00:00 \
#     infra/slurm.sbatch seqmill run job.toml
#
# Submit it with seqmill's environment active. docs/deploying.md has the details.

#SBATCH --job-name=seqmill
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

set -u

# A job that reaches no checkpoint within its time limit would otherwise be requeued forever.
max_requeues=${SEQMILL_MAX_REQUEUES:-20}
requeues=${SLURM_RESTART_COUNT:-0}

if ! command -v -- "${1:-}" >/dev/null; then
  echo "seqmill: \"${1:-}\" is not a command on PATH. Activate seqmill's environment, and use:" \
    "sbatch [OPTIONS] infra/slurm.sbatch seqmill run job.toml" >&2
  exit 2
fi

# Bash runs no trap while a command is in the foreground.
python -m seqmill.cluster.slurm "$@" &
launcher=$!
is_out_of_time=false
trap 'is_out_of_time=true; kill -TERM "$launcher"' USR1
# Slurm itself sends TERM to every process when it cancels, preempts or requeues the job.
trap : TERM

# A signal ends `wait` early.
while kill -0 "$launcher" 2>/dev/null; do wait "$launcher"; done
wait "$launcher"
status=$?

if [ "$status" != 0 ] && $is_out_of_time; then
  if [ "$requeues" -lt "$max_requeues" ]; then
    echo "seqmill: the time limit is near, so job $SLURM_JOB_ID is requeued." >&2
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "seqmill: the time limit is near, and the job was requeued $requeues time(s) already." \
      "Submit it again to go on, with a longer --time or a higher SEQMILL_MAX_REQUEUES." >&2
  fi
fi
exit "$status"
