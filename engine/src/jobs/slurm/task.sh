#!/bin/sh
# Every Slurm task runs this. $1 is the Shardlens binary and $2 the folder of the plans.
unset SLURM_JWT
plan="$2/plan-$SLURM_ARRAY_TASK_ID.json"

# A network file system may show a new file late, and listing the folder refreshes its view.
waited=0
until [ -r "$plan" ]; do
    [ "$waited" -lt "$3" ] || exit 91
    sleep 1
    waited=$((waited + 1))
    ls "$2" >/dev/null 2>&1
done

exec >>"$2/log-$SLURM_ARRAY_TASK_ID.txt" 2>&1
[ -x "$1" ] || exit 90
exec "$1" slurm-task "$plan"
