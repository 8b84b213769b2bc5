#!/bin/bash
# hpcbuild run 661e2d2f: work e0685fb for @ROOT@/editable
# It needs no hpcbuild, and can be run again with bash.
# shellcheck disable=SC2016,SC2030,SC2031,SC2317,SC2329  # Quoted $ is text; the build's variables stay in its subshell.

run=@ROOT@/hpcbuild/runs/661e2d2f
task=install
export HPCBUILD_PROGRESS=$run/$task.progress
rm -f "$run/$task.result"
: >"$HPCBUILD_PROGRESS"

report() { echo "$*" >>"$HPCBUILD_PROGRESS"; }
step() { echo "hpcbuild: step $1"; report "step $1"; }
finish() {
    local status=$? last
    set +e
    last=$(sed -n 's/^step //p' "$HPCBUILD_PROGRESS" | tail -n 1)
    if ((status)); then
        echo "hpcbuild: step '$last' failed with exit status $status on $HOSTNAME" >&2
    else
        echo "hpcbuild: done"
    fi
    echo "{\"format\": 1, \"status\": $status}" >"$run/.$task.result" && mv "$run/.$task.result" "$run/$task.result"
    cd / && if [[ $scratch == */hpcbuild-?????? ]]; then rm -rf "$scratch"; fi
    exit "$status"
}
scratch=
trap finish EXIT
trap 'exit 143' TERM HUP INT

step setup
if [[ $(uname -m) != x86_64 ]]; then
    echo "hpcbuild: error [cpu-mismatch]: $HOSTNAME is $(uname -m), and the env is for" x86_64 >&2
    exit 1
fi

python=@ROOT@/editable/bin/python
payload() { "$python" "$run/payload" "$1" "$run" "${@:2}"; }

# Build systems do not quote their own folder, so it must have a plain name. It must not be mounted noexec.
scratch=
for base in "${SLURM_TMPDIR:-}" "${TMPDIR:-}" /tmp /tmp /var/tmp "$run" "${HOME:-}"; do
    [[ -d $base && -w $base ]] || continue
    base=$(realpath -- "$base")
    [[ $base != *[!A-Za-z0-9_./+-]* ]] || continue
    scratch=$(mktemp -d "$base/hpcbuild-XXXXXX") || continue
    install -m 700 /dev/null "$scratch/.program" && [[ -x $scratch/.program ]] && break
    rm -rf "$scratch"
    scratch=
done
if [[ -z $scratch ]]; then
    echo "hpcbuild: error [noexec-folder]: $HOSTNAME has no writable folder in which programs can run" >&2
    exit 1
fi
export TMPDIR=$scratch
set -euo pipefail  # Only now, since module scripts do not survive it.
cd "$scratch"
payload verify

step check
payload check

step install
payload install
