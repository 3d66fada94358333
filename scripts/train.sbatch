#!/bin/bash
# Train as a Slurm job that outlasts pre-emption and its time limit. The arguments are hisosom's:
#
#   sbatch scripts/train.sbatch -c configs/roll_1m.yaml run
#
# Options before the script's name replace those below. hisosom finds the job's cores and memory.
#SBATCH --job-name=hisosom
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append

"${HISOSOM:-hisosom}" "$@" &
child=$!
# Only this shell gets the warning before the time limit, and a trap runs only during `wait`.
trap 'woken=yes; kill -USR1 "$child"' USR1
# On TERM the job was cancelled, or Slurm is requeueing it already.
trap 'woken=yes ending=yes; kill -TERM "$child"' TERM
woken=yes
while [[ $woken ]]; do
    woken=
    wait "$child"
    status=$?
done

# 75 means "try again". The count ends a job that can never get its folder or its workers.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${MOST_REQUEUES:-50})) && [[ -z $ending ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
