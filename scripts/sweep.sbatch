#!/bin/bash
# One entry of a sweep for each task of a Slurm job array. The arguments are hisosom's:
#
#   config=configs/sweep_digits.yaml
#   last=$(($(hisosom -c $config sweep --count) - 1))
#   sbatch --array=0-$last scripts/sweep.sbatch -c $config
#
# Each task rewrites sweep.csv, which is complete when the last one ends.
#SBATCH --job-name=hisosom-sweep
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append

"${HISOSOM:-hisosom}" "$@" sweep --index "${SLURM_ARRAY_TASK_ID:?submit this with --array}" &
child=$!
# The rest is explained in train.sbatch. Slurm runs a copy of a script, so it must stand alone.
trap 'woken=yes; kill -USR1 "$child"' USR1
trap 'woken=yes ending=yes; kill -TERM "$child"' TERM
woken=yes
while [[ $woken ]]; do
    woken=
    wait "$child"
    status=$?
done

# By its full name: one task has the whole array's job id as its own.
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${MOST_REQUEUES:-50})) && [[ -z $ending ]]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
