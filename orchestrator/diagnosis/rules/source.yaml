format: 1
title: The package's source code
causes:
  missing-include:
    symptom: >-
      `identifier "FLT_MAX" is undefined`, or `namespace "thrust" has no member`.
    summary: The source uses {name|a name} without its header, which older compilers included indirectly.
    fix: >-
      Add `#include <{header|HEADER}>` at the top of the file that the error names.
    with_hpcbuild: >-
      Add `#include <{header|HEADER}>` to the file that the error names, with `--patch FILE`. The job adds only the usual ones by itself.
    yields_to: [gcc-too-new, gcc-too-old, cxx-standard-too-old, nvcc-gcc-header-bug, cuda-dev-files-missing, system-headers-missing]
    rules:
      - match: '@undeclared-name'
        where: {name: '(flt|l?dbl)_(max|min|epsilon)'}
        facts: {header: cfloat}
      - match: '@undeclared-name'
        where: {name: 'u?int(_fast|_least)?(8|16|32|64|ptr|max)_(t|max|min)|size_max'}
        facts: {header: cstdint}
      - match: '@undeclared-name'
        where: {name: 'u?(int|long|llong|shrt|char)_(max|min)|char_bit'}
        facts: {header: climits}
      - match: '@undeclared-name'
        where: {name: 'f?printf|sn?printf|stderr|stdout'}
        facts: {header: cstdio}
      - match: '@undeclared-name'
        where: {name: 'mem(cpy|set|cmp|move)|str(len|n?cmp|n?cpy)'}
        facts: {header: cstring}
      - match: '@undeclared-name'
        where: {name: assert}
        facts: {header: cassert}
      - match: '@missing-member'
        where: {scope: std, name: 'u?int(_fast|_least)?(8|16|32|64|ptr|max)_t'}
        facts: {header: cstdint}
      - match: '@missing-member'
        where: {scope: std, name: numeric_limits}
        facts: {header: limits}
      - match: '@missing-member'
        where: {scope: std, name: '(runtime|logic|overflow)_error|invalid_argument|out_of_range'}
        facts: {header: stdexcept}
      - match: '@missing-member'
        where: {scope: std, name: 'cout|cerr|endl'}
        facts: {header: iostream}
      - match: '@missing-member'
        where: {scope: std, name: '(unique|shared)_ptr|make_shared'}
        facts: {header: memory}
      - match: '@missing-member'
        where: {scope: std, name: '(stable_)?sort|(min|max)_element|find_if|transform|(all|any)_of|(lower|upper)_bound'}
        facts: {header: algorithm}
      - match: '@missing-member'
        where: {scope: std, name: 'accumulate|iota|partial_sum'}
        facts: {header: numeric}
      - match: '@missing-member'
        where: {scope: std, name: function}
        facts: {header: functional}
      - match: '@missing-member'
        where: {scope: std, name: 'array|vector|string|map|set|unordered_map|unordered_set|tuple|mutex|thread|atomic|chrono|deque|queue'}
        fix: Add `#include <{name|HEADER}>` at the top of the file that the error names.
        with_hpcbuild: The build job adds this header by itself. If it did not, add `#include <{name|HEADER}>` to the file that the error names, and pass the change with `--patch FILE`.
      - match: '@missing-member'
        where: {scope: thrust, name: 'device|host|seq'}
        facts: {header: thrust/execution_policy.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(stable_)?sort(_by_key)?'}
        facts: {header: thrust/sort.h}
      - match: '@missing-member'
        where: {scope: thrust, name: 'unique(_by_key)?(_copy)?'}
        facts: {header: thrust/unique.h}
      - match: '@missing-member'
        where: {scope: thrust, name: 'remove(_copy)?(_if)?'}
        facts: {header: thrust/remove.h}
      - match: '@missing-member'
        where: {scope: thrust, name: 'reduce(_by_key)?'}
        facts: {header: thrust/reduce.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(in|ex)clusive_scan(_by_key)?'}
        facts: {header: thrust/scan.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(min|max|minmax)_element'}
        facts: {header: thrust/extrema.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(make_)?counting_iterator'}
        facts: {header: thrust/iterator/counting_iterator.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(make_)?zip_iterator'}
        facts: {header: thrust/iterator/zip_iterator.h}
      - match: '@missing-member'
        where: {scope: thrust, name: '(device|host)_vector|device_(ptr|malloc|free)|sequence|gather|scatter|fill|count|copy|transform|transform_reduce|for_each|tuple|pair'}
        fix: Add `#include <thrust/{name|HEADER}.h>` at the top of the file that the error names.
        with_hpcbuild: The build job adds this header by itself. If it did not, add `#include <thrust/{name|HEADER}.h>` to the file that the error names, and pass the change with `--patch FILE`.
      - match: |
          note: '<NAME>' is defined in header '<(?P<header>[\w./]{1,60})>'
        needs: |
          @undeclared-name
          @missing-member

  removed-torch-api:
    symptom: >-
      `THC/THC.h: No such file`, `'AT_CHECK' was not declared`, or an error about `DeprecatedTypeProperties`.
    summary: The source uses {name|something} that this torch no longer has.
    fix: >-
      Use a newer revision of the package, or update the source: `x.scalar_type()` for `x.type()` in `AT_DISPATCH` calls, `TORCH_CHECK` for `AT_CHECK`,
      and `ATen/cuda/CUDAContext.h` for the THC headers.
    with_hpcbuild: Build a newer `--ref`, or update the source with `--patch FILE`. The job replaces only the usual old names by itself.
    yields_to: [cxx-standard-too-old]
    rules:
      - match: |
          (?:conversion (?:function )?from|convert(?: argument \d+ from)?) '(?:const )?at:: << deprecatedtypeproperties' to '[\w:]{0,40}scalartype'
        summary: The source passes `x.type()` where torch wants a scalar type, usually in an `AT_DISPATCH` macro. Newer torch no longer converts it.
        fix: Change `x.type()` to `x.scalar_type()` in that call, or use torch 2.5 or older.
        with_hpcbuild: The build job makes this change by itself in dispatch macros. Anywhere else, change `x.type()` to `x.scalar_type()`, and pass the change with `--patch FILE`.
      - match: '@missing-file'
        where: {file: '(thc?|thcunn)/th\w*\.(h|cuh|hpp)|thc(general|tensor|numerics)?\.(h|cuh)'}
        unless: thc/thc(?:atomics|deviceutils)\.cuh'?<COLON> no such file
        summary: The source includes `{file|THC/THC.h}`, and torch 1.11 removed THC.
        fix: &without_thc >-
          Delete the THC includes and any `extern THCState` line, and include `ATen/cuda/CUDAContext.h`. `THCudaCheck` becomes `AT_CUDA_CHECK`,
          `THCCeilDiv` becomes `at::ceil_div` from `ATen/ceil_div.h`, and the stream is `at::cuda::getCurrentCUDAStream()`.
        with_hpcbuild: &patch_thc >-
          The build job replaces THC's main headers, state, checks, allocator and BLAS calls by itself. Its tensor functions have to be rewritten with ATen:
          build a newer revision (`--ref`), or pass that change with `--patch FILE`.
      - match: '@undeclared-name'
        where: {name: 'thc(state|uda|ceildiv|tensor|blas)\w*|thargcheck|therror|thassert'}
        fix: *without_thc
        with_hpcbuild: *patch_thc
      - match: '@undeclared-name'
        where: {name: at_check}
        fix: Change `AT_CHECK` to `TORCH_CHECK`, which takes the same arguments.
        with_hpcbuild: The build job changes `AT_CHECK` to `TORCH_CHECK` by itself in the package's own files. A header from elsewhere needs that change by hand.
      - match: |
          torch\.utils\.ffi is deprecated
        summary: The package builds with `torch.utils.ffi`, which torch 1.0 removed.
        fix: Use a revision or fork of the package that builds with `torch.utils.cpp_extension`.

  removed-cuda-api:
    symptom: >-
      `namespace "cub" has no member "Max"`, or `cudaDeviceProp` has no member `clockRate`.
    summary: The source uses {name|something} that CUDA {removed_in|13} has removed.
    fix: >-
      Use a newer revision of the package, or a toolkit and torch for a CUDA before {removed_in|13}.
    with_hpcbuild: >-
      The job restores the usual names of CUDA 12 by itself. For others, build a newer `--ref`, update the source with `--patch FILE`, or use an env whose torch
      is for a CUDA before {removed_in|13}.
    rules:
      - match: '@missing-member'
        where: {scope: 'cub(::\w+)?', name: 'max|min|sum|laneid'}
        fix: >-
          Write `::cuda::maximum<>` for `cub::Max`, `::cuda::minimum<>` for `cub::Min`, `::cuda::std::plus<>` for `cub::Sum` and
          `::cuda::ptx::get_sreg_laneid` for `cub::LaneId`, with `#include <cuda/functional>` and `#include <cuda/ptx>`. Or use a toolkit and torch for CUDA 12.
        with_hpcbuild: The job declares these names again by itself. If the package defines one too, pass the change with `--patch FILE`.
      - match: '@missing-member'
        where: {scope: 'cub(::\w+)?', name: 'difference|division|(in)?equality|warpid|lanemask(lt|le|gt|ge)|cta_sync\w*|warp_(sync|any|all|ballot)|shfl_idx_sync|int2type|divideandroundup|bfi|prmt|iadd3|sh[lr]_add|(transform|counting|constant|texref)inputiterator|discardoutputiterator|gridbarrier\w*|devicespmv|mutex|fplimits'}
      - match: '@missing-member'
        where: {scope: 'thrust(::\w+)?', name: 'identity|(unary|binary)_function|optional|async|not[12]|null_type'}
      - match: '@missing-member'
        where: {scope: cudadeviceprop, name: '(memory)?clockrate|computemode|deviceoverlap|kernelexectimeoutenabled|maxtexture1dlinear|singletodoubleprecisionperfratio'}
        summary: CUDA 13 has removed `{name|clockRate}` from `cudaDeviceProp`.
        fix: >-
          Ask `cudaDeviceGetAttribute(&value, ATTRIBUTE, device)` for it, with `cudaDevAttrClockRate`, `cudaDevAttrMemoryClockRate`,
          `cudaDevAttrComputeMode` or their kin. Or use a toolkit and torch for CUDA 12.
        with_hpcbuild: The job makes this change by itself in most C++ and CUDA code. Elsewhere, pass it with `--patch FILE`.
      - match: '@undeclared-name'
        where: {name: 'cudathread(synchronize|exit|[gs]etlimit|[gs]etcacheconfig)|cub_(max|min|quotient_ceiling)|cudalaunchcooperativekernelmultidevice'}
      - match: '@missing-file'
        where: {file: 'cub/iterator/(constant_input|counting_input|discard_output|transform_input)_iterator\.cuh'}
      - match: '@undeclared-name'
        where: {name: 'cuda(un)?bind(texture|surface)\w*'}
        facts: {removed_in: '12'}
      - match: |
          error: << texture is not a template
          'texture' does not name a type
        facts: {removed_in: '12', name: a texture reference}

  arch-too-old-for-source:
    symptom: >-
      `requires .target sm_70 or higher`, or an undefined `__hfma2`, `__dp4a` or `atomicAdd`.
    summary: The source uses instructions that a requested GPU lacks[[; it needs sm_{arch} or later]].
    fix: >-
      Leave the older GPUs out of `TORCH_CUDA_ARCH_LIST`[[ (keep {dotted_arch} and later)]], and out of any `-gencode` flags in `setup.py`.
      The package cannot run on them.
    with_hpcbuild: Name only newer GPUs with `--arch`[[ ({arch} or later)]].
    rules:
      - match: |
          requires \.target sm_(?P<arch>\d+)[af]? or higher
          atomics are only supported for sm_(?P<arch>\d+) and up
          synchronization primitives are only supported for sm_(?P<arch>\d+) and up
      - match: '@missing-member'
        where: {scope: 'cooperative_groups(::\w+)?|cg', name: '(labeled|binary)_partition'}
        unless: cuda[-/](?:9|10)\.\d
        facts: {arch: '70'}
      - match: '@missing-member'
        where: {scope: nvcuda, name: wmma}
        needs: &old_target (?:compute|sm)_(?:3[057]|5[023]|6[012])\b
        facts: {arch: '70'}
      - match: |
          overloaded function 'atomicadd' matches the argument list\s+argument types are: \((?:double \*, double|__half2? \*, __half2?)\)
        needs: *old_target
      - match: '@undeclared-name'
        where: {name: '__dp[24]a\w*|__h(fma|add|sub|mul)2?|__nanosleep|__match_(any|all)_sync'}
        needs: *old_target

  source-file-missing:
    symptom: >-
      `csrc/ops.cpp: No such file`, or `missing and no known rule to make it`.
    summary: A source file[[, `{file}`,]] is missing. Releases often leave some out.
    fix: >-
      Build the same version from the package's repository: `pip install --no-build-isolation git+URL@TAG`.
    with_hpcbuild: >-
      Build that version from its repository: `hpcbuild submit git+URL@TAG`.
    yields_to: [missing-submodules, no-network, disk-full, build-dependency-missing, git-dubious-ownership]
    rules:
      - match: '@missing-file'
        where: {file: '(?!.*(tmpxft|cudafe|cmakefiles/|cmaketmp|torch_extensions/)).*\.(c|cc|cpp|cxx|cu)'}
        unless: |
          ^(?:cp|cat|ls|mv|rm|sed|grep):
      - match: |
          '<FILE>' << doesn't match any files
        where: {file: '.*\.(pyx|c|cc|cpp|cu)'}
