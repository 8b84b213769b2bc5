#!/bin/bash
# Opens a shell with the modules, variables and a fresh checkout of hpcbuild run bac5d5d7.
# With arguments, runs them there instead. Compile on a compute node: srun --pty bash shell.sh
# shellcheck disable=SC2016  # Quoted $ is text.

run=@ROOT@/hpcbuild/runs/bac5d5d7
if [[ $(uname -m) != x86_64 ]]; then
    echo "hpcbuild: error [cpu-mismatch]: $HOSTNAME is $(uname -m), and the env is for" x86_64 >&2
    exit 1
fi
export LD_LIBRARY_PATH=@CUDA@/lib"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

python=@ROOT@/unrecorded/bin/python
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
trap 'cd / && rm -rf "$scratch"' EXIT
set -eo pipefail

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
export PATH=$CUDA_HOME/bin:$work/bin:@ROOT@/unrecorded/bin:"$PATH"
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
    clone --recursive --quiet --branch hpcbuild/340cb951eff69e4ece27efff8e6eac445910eb0a \
    file://@ROOT@/hpcbuild/mirrors/tinykernel-@MIRROR@.git "$work/source"

cd "$work/source/"''
if (($#)); then
    "$@"
else
    echo "The build was: python -m pip wheel -v --no-build-isolation --no-deps .   This folder goes when you exit."
    PS1='(hpcbuild) \W \$ ' bash --norc -i
fi
