format: 1
title: Importing the result
causes:
  torch-abi-mismatch:
    symptom: 'At import: `undefined symbol: _ZN3c10...` or `_ZN2at...`.'
    summary: >-
      The extension was built against another torch than the one installed now[[ ({torch})]]: it is a prebuilt or cached wheel, or torch has changed since.
    fix: >-
      Rebuild it from source: `pip install --force-reinstall --no-cache-dir --no-build-isolation --no-deps {package|PACKAGE}`, after removing any `build/` folder.
      For flash-attn, first `export FLASH_ATTENTION_FORCE_BUILD=TRUE`.
    rules:
      - match: '@undefined-symbol'
        where: {symbol: '_z[a-z]{0,5}(3c10|2at|5torch|6caffe2|8pybind11).*|(c10|at|torch|caffe2)::.*|(thp|aoti_torch|torch_).*'}
      - match: '@missing-shared-object'
        where: {file: 'lib(torch|c10|caffe2)\w*\.so.*'}
      - match: |
          operator torchvision::\w+ does not exist
          couldn't load custom c\+\+ ops
          were compiled with different cuda (?:major )?versions

  libstdcxx-too-old:
    symptom: "At import: `version 'GLIBCXX_3.4.30' not found`, or `undefined symbol: _ZNSt...`."
    summary: >-
      The code was built with a newer GCC than the `libstdc++` that is loaded with it[[, which lacks {needed}]].
    fix: >-
      In a conda env, `conda install -c conda-forge libstdcxx-ng`. Otherwise load the same GCC module to run as you did to build, or rebuild with an older GCC.
    yields_to: [glibc-too-old]
    rules:
      - match: |
          version '(?P<needed>(?:glibcxx|cxxabi)_[\d.]+)' not found
          libstdc\+\+\.so\.6: ...(?P<needed>(?:glibcxx|cxxabi)_[\d.]*\d)...\((?:required|benötigt|requis)
      - match: '@undefined-symbol'
        where: {symbol: '_z[a-z]{0,4}st\d.*|_z[a-z]{0,4}s[soi].*|_z[a-z]{0,4}10__cxxabiv1.*|__cxa_.*|std::.*'}

  glibc-too-old:
    symptom: "At import: `version 'GLIBC_2.32' not found`."
    summary: A prebuilt binary needs a newer C library[[ (glibc {needed})]] than this system has.
    fix: >-
      Build it here from source: `pip install --force-reinstall --no-cache-dir --no-build-isolation --no-deps --no-binary :all: {package|PACKAGE}`
      (for flash-attn, first `export FLASH_ATTENTION_FORCE_BUILD=TRUE`). An older wheel or a container also works.
    rules:
      - match: |
          version 'glibc_(?P<needed>[\d.]+)' not found
          lib(?:c|m)\.so\.6: ...glibc_(?P<needed>[\d.]*\d)
          undefined symbol: (?:__libc_single_threaded|__isoc23_\w+)

  stale-jit-lock:
    symptom: The program hangs at import or first use and prints nothing. Ctrl-C shows `file_baton.py`.
    summary: A first-use build was killed and left its `lock` file behind. torch waits for that file to go, for ever.
    fix: >-
      When no job is building on any node, run `find {extensions_dir|~/.cache/torch_extensions} -name lock -delete`.
      Give each env its own `TORCH_EXTENSIONS_DIR`.
    rules:
      - match: |
          file_baton\.py'?(?:, line |:)\d+,? in wait
          wait \(\S{0,200}file_baton\.py
          ^baton\.wait\(\)
      - match: as pytorch extensions root
        unless: |
          emitting ninja build file
          (?:building|loading) extension module
        then: |
          due to time limit
      - match: as pytorch extensions root\.\.\.\s*\Z
        level: report
      - match: &lock_file torch_extensions/<PATH>/lock$
        needs: |
          due to time limit
          ^keyboardinterrupt
      - {match: *lock_file, level: report}

  pycuda-runtime-compile:
    symptom: '`pycuda.driver.CompileError: nvcc preprocessing of ... failed`.'
    summary: >-
      PyCUDA runs nvcc whenever it meets a new kernel, and here nvcc or its host compiler does not work. Cached kernels still run, so it can seem random.
    fix: >-
      Load the CUDA and GCC modules in every job that uses PyCUDA (on Windows, put `cl.exe` on `PATH`). To choose the compiler,
      `export PYCUDA_DEFAULT_NVCC_FLAGS="-ccbin /path/to/g++"`.
    yields_to: [gcc-too-new, gcc-too-old, arch-unsupported-by-toolchain, cuda-dev-files-missing, system-headers-missing,
      nvcc-gcc-header-bug, nvcc-not-found, stale-system-nvcc, disk-full, out-of-memory]
    rules:
      - match: nvcc preprocessing of [\s\S]{1,300}?\sfailed
      - match: nvcc compilation of [\s\S]{1,300}?\sfailed
        unless: |
          \.cu\(\d+\): error
