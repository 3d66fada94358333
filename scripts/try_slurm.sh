#!/bin/bash
# Try the sbatch scripts and the jobqueue config on a throwaway one-node Slurm on loopback.
# Needs root, Debian's slurm-wlm and munge, 2 cores, and hisosom[dask] on PATH or in $HISOSOM.
#
#   scripts/try_slurm.sh
#
# It has its own config, key and ports, and stops the three daemons that it started.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
export SLURM_CONF=$work/slurm.conf HISOSOM=${HISOSOM:-hisosom}
daemons=()

stop() {
    scancel --user=root || true
    sleep 3
    kill "${daemons[@]}"
    wait
    echo "logs and runs are in $work"
}

await() { # up to five minutes for a command to succeed
    for _ in $(seq 1500); do
        "$@" && return
        sleep 0.2
    done
    echo "FAILED: $*"
    exit 1
}
idle() { [[ $(sinfo -h -o %t 2>/dev/null) == idle ]]; }
drained() { [[ -z $(squeue -h) ]]; }
has() { scontrol show job "$1" | grep -q "$2"; }
release() { # a requeued job would sit out two minutes
    await has "$1" "JobState=PENDING"
    scontrol update JobId="$1" StartTime=now+5 # any sooner, and its credential is still revoked
}
same() { # the models of two runs
    "$HISOSOM" -q -r "$1" export --all-levels -o one.csv
    "$HISOSOM" -q -r "$2" export --all-levels -o other.csv
    cmp one.csv other.csv
}

cat >slurm.conf <<END
ClusterName=trial
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$work/munge.socket
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=1
SlurmdParameters=config_overrides
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192
PartitionName=all Nodes=ALL Default=YES
END
mkdir state spool
(umask 077 && head -c 128 /dev/urandom >munge.key)
munged -F --key-file="$work/munge.key" --socket="$work/munge.socket" \
    --pid-file="$work/munged.pid" --seed-file="$work/munge.seed" 2>munged.log &
daemons+=($!)
trap stop EXIT
await test -S munge.socket
slurmctld -D 2>slurmctld.log &
daemons+=($!)
slurmd -D 2>slurmd.log &
daemons+=($!)
await idle
sinfo --version

roll=(-c "$project/configs/roll_1m.yaml")
stages=(graph embed train refine)
"$HISOSOM" -q "${roll[@]}" -r threads "${stages[@]}"

job=$(sbatch --parsable -c 1 --mem=2G "$project/scripts/train.sbatch" "${roll[@]}" -r job run)
await test -e job/level-1.h5
scancel --batch --signal=USR1 "$job" # as before the time limit
release "$job"
await test -e job/level-2.h5
scontrol requeue "$job" # as on pre-emption
release "$job"
await drained
has "$job" "JobState=COMPLETED"
has "$job" "Restarts=2"
same job threads
echo "ok: train.sbatch, requeued by its own warning and by Slurm, gives the unbroken model"

sweep=(-c "$project/configs/sweep_digits.yaml" -r sweep)
count=$("$HISOSOM" "${sweep[@]}" sweep --count)
job=$(sbatch --parsable --array="0-$((count - 1))" "$project/scripts/sweep.sbatch" "${sweep[@]}")
await grep -qs "^entry" "slurm-${job}_0.out"
# For an array's task, scancel keeps trying to signal it again after it has been requeued.
timeout 2 scancel --batch --signal=USR1 "${job}_0" 2>/dev/null || true
release "${job}_0"
await drained
[[ $(grep -c '"done"' sweep/sweep.csv) == "$count" ]]
echo "ok: sweep.sbatch, $count entries, one requeued; level-1 was made" \
    "$(cat "slurm-$job"_*.out | grep -c '^level-1: ') times"

queued=(-c "$project/configs/roll_slurm.yaml" -s dask.host=127.0.0.1)
"$HISOSOM" "${queued[@]}" -r dask "${stages[@]}" 2>dask.log &
client=$!
await test -e dask/level-1.h5
scancel --name=hisosom # all its workers
wait "$client"
await drained
same dask threads
echo "ok: roll_slurm.yaml gives the threaded model, though its workers' jobs were cancelled midway"

for signal in TERM KILL; do
    "$HISOSOM" "${queued[@]}" -r "$signal" "${stages[@]}" 2>"$signal.log" &
    client=$!
    await test -e "$signal/level-1.h5"
    kill -s "$signal" "$client"
    status=0 sent=$SECONDS
    wait "$client" || status=$?
    await drained
    echo "ok: after SIG$signal the exit code is $status, and no job is left in $((SECONDS - sent)) s"
done
