#!/bin/bash
# hpcbuild run 399e4d56: tinykernel 6dbb638 for @ROOT@/env
# It needs no hpcbuild, and can be run again with bash.
# shellcheck disable=SC2016,SC2030,SC2031,SC2317,SC2329  # Quoted $ is text; the build's variables stay in its subshell.

run=@ROOT@/hpcbuild/runs/399e4d56
task=build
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
export LD_LIBRARY_PATH=@CUDA@/lib"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

python=@ROOT@/env/bin/python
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
payload verify compilers
parts=(wheel)
outputs=$scratch/outputs
"$python" "$run/payload" stand-by "$run" $$ </dev/null &>/dev/null &  # Imports torch for the check meanwhile.

compile() (
    step clone
    work=$scratch/build
    mkdir "$work"
    # One toolkit and one GCC behind launchers that limit, cache and count compiles:
    #   @CUDA@/bin/nvcc (13.0.88)
    #   /usr/bin/g++ (12.2.0)
    payload prepare "$work" >/dev/null
    jobs=$(<"$work/jobs")
    unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDSHARED CUDAFLAGS CUDAARCHS CUDACXX CUDAHOSTCXX PYTORCH_NVCC
    unset NVCC_FLAGS NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE PIP_USER PIP_REQUIRE_VIRTUALENV 
    export CUDA_HOME=$work/cuda CUDA_PATH=$work/cuda CC=$work/bin/gcc CXX=$work/bin/g++
    export CUDAToolkit_ROOT=$work/cuda  # Or else cmake looks for libraries only beside the real nvcc.
    export PATH=$CUDA_HOME/bin:$work/bin:@ROOT@/env/bin:"$PATH"
    export PYTHONPATH=$work/hook"${PYTHONPATH:+:$PYTHONPATH}"
    export LIBRARY_PATH=$CUDA_HOME/lib64:$CUDA_HOME/lib64/stubs"${LIBRARY_PATH:+:$LIBRARY_PATH}"
    export MAX_JOBS=$jobs FORCE_CUDA=1 TORCH_NO_COMPILER_WRAPPER=1 TORCH_DONT_CHECK_COMPILER_ABI=1
    export HPCBUILD_PARALLEL_EXTENSIONS=1 PYTHONUNBUFFERED=1
    export CCACHE_DISABLE=1  # For a ccache that the package puts in front of the launcher, which has its own.
    export TCNN_CUDA_ARCHITECTURES=86 TORCH_CUDA_ARCH_LIST=8.6
    export CUDAARCHS=86-real  # Whatever a build passes to nvcc, the launcher compiles for these.

    # file://@ROOT@/tinykernel, from its mirror: this node needs no network.
    GIT_LFS_SKIP_SMUDGE=1 git -c advice.detachedHead=false \
        -c protocol.file.allow=always \
        clone --recursive --quiet --branch hpcbuild/6dbb638705511d5b93abd7166d296b1f07cbdad5 \
        file://@ROOT@/hpcbuild/mirrors/tinykernel-@MIRROR@.git "$work/source"

    build_wheel() {
        # The backend's build_wheel hook, with the env read-only. By hand, that is:
        #   python -m pip wheel -v --no-build-isolation --no-deps --no-index .
        payload wheel "$work" "$outputs/wheel"
    }

    # Builds write into their checkout, so each part gets its own. If one fails, the others start no more files.
    build() (
        part=$1
        trap '(($? == 0)) || { report "failed $part"; [[ $part == cmake ]] || touch "$work/abort"; }' EXIT
        rm -rf "${outputs:?}/$1" "$outputs/$1.done"
        cp -a "$work/source" "$work/$1"
        cd "$work/$1"
        "build_$1"
        touch "$outputs/$1.done"
    )

    step build
    report "compiles $jobs"
    echo "hpcbuild: up to $jobs files at once"
    mkdir -p "$outputs"
    builds=() failed=0
    for part in "${parts[@]}"; do
        build "$part" &
        builds+=($!)
    done
    for pid in "${builds[@]}"; do
        wait "$pid" || failed=$?
    done
    exit "$failed"
)

# An identical run may have stored the wheel while this one queued.
if ! payload stored; then
    compile
    rm -rf "$scratch/build"
fi

step collect
payload collect "$outputs" "${parts[@]}"
rm -rf "$outputs"

step check
payload check

step install
payload install
