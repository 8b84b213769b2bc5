#!/bin/bash
# Schedule "lab": runs `hpcbuild sync` and records the result for `hpcbuild schedule list`.
# `hpcbuild schedule add` wrote this file and replaces it. To run it now: sh run.sh

folder=@ROOT@/hpcbuild/schedules/lab
if [ $# -eq 0 ]; then
    # cron provides neither modules nor Slurm; a login shell does.
    exec bash -l "$folder/run.sh" run >"$folder/login.log" 2>&1 </dev/null
fi
set +e +u +C # Whatever the profile chose.

# The settings at the time of `add`.
export HPCBUILD_HOME=@ROOT@/hpcbuild
unset XDG_CACHE_HOME
export XDG_CONFIG_HOME=@ROOT@/xdg
unset XDG_DATA_HOME
unset XDG_STATE_HOME
unset HPCBUILD_PATH
export PYTHONPATH=@CHECKOUT@
export REQUESTS_CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
export HPCBUILD_SITE=local
command -v sbatch >/dev/null || PATH=$PATH:@ROOT@/bin
export USER=${USER:-$(id -un)}
python=@PYTHON@

# Not the home folder, where the user's own Python files could be imported in place of hpcbuild's.
cd "$folder" || exit
if [ "$1" = trial ]; then
    exec "$python" -c 'import orchestrator.home; print("hpcbuild starts")'
fi

log=sync.log
exec >>"$log" 2>&1
started=$(date +%s.%N)

record() { # FILE [MORE-JSON]
    printf '{"format": 1, "started": %s, "pid": %s%s}\n' "$started" $$ "${2:-}" >"$1.$$" &&
        command mv -f "$1.$$" "$1"
}

finish() { # STATUS
    result=", \"ended\": $(date +%s.%N), \"status\": $1"
    echo "$(date '+%F %T %Z') end, exit status $1"
    if [ "$(wc -c <"$log")" -gt 1048576 ]; then
        # In place, because an overlapping run may have the log open.
        tail -c 524288 "$log" >"$log.$$" && cat "$log.$$" >"$log"
        command rm -f "$log.$$"
    fi
    [ "$1" -eq 0 ] || record failed.json "$result"
    record ended.json "$result"
    exit "$1"
}

trap 'finish 143' TERM # Slurm's time limit, or scancel.
record started.json
echo "$(date '+%F %T %Z') start on $HOSTNAME"
"$python" -m orchestrator sync @ROOT@/lab.yaml
finish $?
