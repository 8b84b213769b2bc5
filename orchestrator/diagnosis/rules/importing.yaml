format: 1
title: Importing the result
causes:
  torch-abi-mismatch:
    symptom: >-
      `undefined symbol: _ZN3c10...` or `_ZN2at...`.
    summary: >-
      The extension was built for another torch than the env's[[ ({torch})]]: it is a prebuilt or cached wheel, or torch has changed.
    fix: >-
      Rebuild it from source: `pip install --force-reinstall --no-cache-dir --no-build-isolation --no-deps {package|PACKAGE}`, after removing any `build/` folder.
      For flash-attn, first `export FLASH_ATTENTION_FORCE_BUILD=TRUE`.
    with_hpcbuild: Submit the package that owns the library in the error, with `--force`.
    yields_to: [torch-libraries-mismatch]
    rules:
      - match: '@undefined-symbol'
        where: &torch_symbol {symbol: '_?z[a-z]{0,5}(3c10|2at|5torch|6caffe2|8pybind11).*|(c10|at|torch|caffe2)::.*|(thp|aoti_torch|torch_).*'}
      # The package only warned that its extension did not load, and failed when it came to use it.
      - match: '@undefined-symbol'
        where: *torch_symbol
        then: name '_c' is not defined
      # Only libraries that some releases lack. The others are also missed when torch was not imported first.
      - match: '@missing-shared-object'
        where: {file: 'lib(torch_cuda_(cu|cpp)|caffe2\w*)\.so|libtorch\.so\.1'}
      - match: |
          operator torchvision::\w+ does not exist
          couldn't load custom c\+\+ ops
          were compiled with different cuda (?:major )?versions

  torch-libraries-mismatch:
    symptom: >-
      `import torch` fails on an undefined `ncclCommRegister` or `__nvJitLink...`.
    summary: torch loads another NCCL, cuDNN or CUDA library than its own.
    fix: >-
      Unload that module, or take it out of `LD_LIBRARY_PATH`. If a package replaced the library, reinstall the same torch with `pip install
      --force-reinstall`.
    rules:
      - match: |
          lib(?:torch_cuda\w*|c10_cuda|cusparse|cusolver|cublas\w*|cudnn\w*|cufft)\.so[.\d]{0,20}: << undefined symbol: \**_{0,2}(?:nccl|nvjitlink|cublas|cudnn|cusparse|cusolver|cuda[a-z]|nvshmem|zn\d+cudnn)\w*
          libtorch_cpu\.so: << undefined symbol: (?:cupti|cuda[a-z])\w*
          symbol \w{1,300},? version lib(?:cublas|cudnn|nvjitlink|cusparse|cudart)\S+ not defined in file
          cudnn version incompatibility: pytorch was compiled

  extension-not-built:
    symptom: >-
      `name '_C' is not defined`, or `cannot import name '_C'`.
    summary: The package's extension[[ (`{import}`)]] was not built or does not load.
    fix: >-
      Import the extension directly to see why, from outside the package's source folder, which would hide the installed copy.
      If it is missing, reinstall with `CUDA_HOME` set, `FORCE_CUDA=1` and `pip install -v --no-build-isolation`, and read the output.
    with_hpcbuild: >-
      Submit the package, with its switch (`--set`, `--build-option` or `-C`) if it compiles only on request. Run Python outside its source
      folder, which would hide the installed copy.
    rules:
      - match: |
          nameerror: name '(?P<import>\w{1,100})' is not defined
          cannot import name '(?P<import>\w{1,100})'(?! from (?:partially initialized module )?'torch')
          @missing-module
        where: {import: '(?!torch\.)([\w.]+\.)?(_c|_ext|_cuda|_backend_c|\w+_cuda(_ext)?|\w+_cuda_\w+|multiscaledeformableattention)'}
        level: first-error

  libstdcxx-too-old:
    symptom: >-
      `version 'GLIBCXX_3.4.30' not found`, or `undefined symbol: _ZNSt...`.
    summary: The loaded `libstdc++` is older than the GCC that built the code[[, and lacks {needed}]].
    fix: >-
      `conda install -c conda-forge libstdcxx-ng`, load the build's GCC module, or rebuild with an older GCC.
    yields_to: [glibc-too-old]
    rules:
      - match: |
          version '(?P<needed>(?:glibcxx|cxxabi)_[\d.]+)' not found
          libstdc\+\+\.so\.6: ...(?P<needed>(?:glibcxx|cxxabi)_[\d.]*\d)...\((?:required|benötigt|requis)
      - match: '@undefined-symbol'
        where: {symbol: '_z[a-z]{0,4}st\d.*|_z[a-z]{0,4}s[soi].*|_z[a-z]{0,4}10__cxxabiv1.*|__cxa_.*|std::.*'}

  glibc-too-old:
    symptom: >-
      `version 'GLIBC_2.32' not found`.
    summary: A prebuilt binary needs a newer glibc[[ ({needed})]] than this system's.
    fix: >-
      Build it here from source: `pip install --force-reinstall --no-cache-dir --no-build-isolation --no-deps --no-binary :all: {package|PACKAGE}`
      (for flash-attn, first `export FLASH_ATTENTION_FORCE_BUILD=TRUE`). An older wheel or a container also works.
    with_hpcbuild: >-
      Build it here: `hpcbuild submit --no-prebuilt {package|PACKAGE}`.
    rules:
      - match: |
          version 'glibc_(?P<needed>[\d.]+)' not found
          lib(?:c|m)\.so\.6: ...glibc_(?P<needed>[\d.]*\d)
          undefined symbol: (?:__libc_single_threaded|__isoc23_\w+)

  stale-jit-lock:
    symptom: A silent hang at import or first use; Ctrl-C shows `file_baton.py`.
    summary: torch waits for the `lock` file of a killed build.
    fix: >-
      While no job is building, run `find {extensions_dir|~/.cache/torch_extensions} -name lock -delete`. Starting jobs with `eval
      "$(hpcbuild env)"` prevents it.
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
    symptom: >-
      `pycuda.driver.CompileError`.
    summary: PyCUDA runs nvcc for each kernel that it has not cached, and here nvcc or its host compiler does not work.
    fix: >-
      Start each job with `eval "$(hpcbuild env)"`, or load the CUDA and GCC modules (on Windows, put `cl.exe` on `PATH`).
      `PYCUDA_DEFAULT_NVCC_FLAGS="-ccbin PATH"` chooses the compiler.
    yields_to: [gcc-too-new, gcc-too-old, arch-unsupported-by-toolchain, cuda-dev-files-missing, system-headers-missing,
      nvcc-gcc-header-bug, nvcc-not-found, stale-system-nvcc, disk-full, out-of-memory]
    rules:
      - match: nvcc preprocessing of [\s\S]{1,300}?\sfailed
      - match: nvcc compilation of [\s\S]{1,300}?\sfailed
        unless: |
          \.cu\(\d+\): error

  torch-not-imported:
    symptom: >-
      `libc10.so: cannot open shared object file`.
    summary: The extension needs torch's libraries[[ (`{file}`)]], which are found only once torch is imported.
    fix: Put `import torch` before the import of the extension.
    rules:
      - match: '@missing-shared-object'
        where: {file: 'lib(c10|torch|torch_cpu|torch_python)\.so'}
        unless: &in_torch |
          from torch\._c import
          in _load_global_deps
        level: first-error
      - match: '@missing-shared-object'
        where: {file: 'lib(c10|torch)_cuda\.so'}
        unless: *in_torch
        level: first-error
        fix: >-
          Put `import torch` before the import of the extension. If it is there already, this torch has no CUDA (`torch.version.cuda` is `None`):
          install one that has.

  built-for-other-cuda:
    symptom: >-
      `libcudart.so.12: cannot open shared object file`.
    summary: The extension needs a CUDA library[[, `{file}`,]] that is not loaded. Usually it was built for another major version of CUDA than torch's.
    fix: >-
      If `import torch` comes first already, take the wheel for `torch.version.cuda`, or build it here: `pip install --force-reinstall --no-cache-dir
      --no-build-isolation --no-deps --no-binary :all: {package|PACKAGE}`.
    with_hpcbuild: >-
      Build it here: `hpcbuild submit --no-prebuilt {package|PACKAGE}`.
    rules:
      - match: '(?:import|os)error: (?P<file>lib<CUDA_LIBRARY>\.so\.[\d.]*\d)<COLON> << cannot open shared object'
        unless: *in_torch
        level: first-error

  mkl-too-new:
    symptom: >-
      `undefined symbol: iJIT_NotifyEvent`.
    summary: conda's torch needs a function that MKL dropped in 2024.1.
    fix: >-
      `conda install "mkl<2024.1"`, or take the same torch from pip.
    rules:
      - match: '@undefined-symbol'
        where: {symbol: 'ijit_\w+'}

  numpy-too-new:
    symptom: >-
      `_ARRAY_API not found`, `numpy.dtype size changed`, or `module 'numpy' has no attribute 'float'`.
    summary: The code, or a package that it imports, was made for an older NumPy than the env's.
    fix: >-
      `pip install "numpy<{numpy|2}"`, and add that line to the install file. It needs Python {numpy_python|3.12} or older. Or take a newer release of the package
      that fails.
    with_hpcbuild: >-
      `hpcbuild submit "numpy<{numpy|2}"`, or for a project `hpcbuild setup --with "numpy<{numpy|2}"`. If the env's Python is newer than {numpy_python|3.12}, add
      `--create ENV --python {numpy_python|3.12}` to the second.
    rules:
      - match: |
          _array_api not found
          numpy\.dtype size changed, may indicate binary incompatibility\. expected 96 from c header, got 88
          was removed in the numpy 2\.0 release
          '(?:u?int|u?long)_t' is not a type identifier
          pyarray_descr'... << has no member (?:named )?'(?:elsize|subarray|fields|names|alignment|f)'
          module compiled against abi version 0x1000009
      - match: compiled using numpy 1\.x cannot be run
        then: |
          multiarray failed to import
          numpy is not available
      - match: &numpy_name |
          module 'numpy' has no attribute '(?P<name>\w{1,100})'
          cannot import name '(?P<name>\w{1,100})' from 'numpy'
        where: {name: 'int|float|complex|bool|object|str|long|unicode|typedict'}
        facts: {numpy: '1.24', numpy_python: '3.11'}
      - match: *numpy_name
        where: {name: '(float|complex|string|unicode)_|bool8|u?int0|nan|inf|infty|product|cumproduct|alltrue|sometrue|round_|in1d|trapz|row_stack|\w+warning|axiserror'}

  dependency-too-new:
    symptom: >-
      `cannot import name 'url_quote' from 'werkzeug.urls'`.
    summary: The installed {import|package} lacks {name|a name} that other code uses. Usually it has moved on since that code was written.
    fix: >-
      Pin the package that provides {import|the module} to a release from the time of the code that imports it: `pip install "NAME<VERSION"`. If that
      code is the newer one, upgrade the package instead.
    with_hpcbuild: >-
      `hpcbuild setup --create ENV --as-of DATE` takes the releases of a day on which the code worked. For one package, add `--with "NAME<VERSION"`.
    yields_to: [extension-not-built, build-dependency-missing]
    rules:
      - match: cannot import name '(?P<name>\w{1,100})' from '(?P<import>\w{1,100})[\w.]{0,200}' \([^\n()]{0,300}/(?:site|dist)-packages/
        level: first-error
      # These messages do not say where the module lies, so it could be the project's own unless it is well known.
      - match: |
          module '(?P<import>\w{1,100})[\w.]{0,200}' has no attribute '(?P<name>\w{1,100})'
          no module named '(?P<import>\w{1,100})\.(?P<name>[\w.]{1,200})'(?!; )
        where: {import: 'torch|torchvision|torchaudio|torchmetrics|pytorch_lightning|transformers|diffusers|huggingface_hub|timm|pil|scipy|sklearn|skimage|pandas|matplotlib|networkx|jax|keras|tensorflow|mmcv', name: '(?!_c$).*'}
        unless: partially initialized module
        level: first-error
      - match: descriptors can(?:not| not) (?:not )?be created directly
        summary: The code was generated for an older protobuf than the env's.
        fix: '`pip install "protobuf<3.21"`, and add that line to the install file.'
        with_hpcbuild: '`hpcbuild submit "protobuf<3.21"`, or for a project `hpcbuild setup --with "protobuf<3.21"`.'
