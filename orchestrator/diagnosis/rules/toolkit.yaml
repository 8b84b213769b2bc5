format: 1
title: CUDA toolkit
causes:
  nvcc-not-found:
    symptom: >-
      `CUDA_HOME environment variable is not set`, `nvcc: command not found`, or `No CMAKE_CUDA_COMPILER`.
    summary: There is no nvcc on `PATH` or under `CUDA_HOME`. torch includes none.
    fix: >-
      Load a toolkit (`module load cuda[[/{torch_cuda}]]`) or install one (`conda install -c conda-forge cuda-toolkit[[={torch_cuda}]]`).
      Set `CUDA_HOME` to the one folder that holds `bin/nvcc`, and `export PATH=$CUDA_HOME/bin:$PATH`.[[ Also pass `--no-build-isolation`:
      pip put another torch into {build_env}, and would build for that one.]]
    with_hpcbuild: >-
      Add a stack with a CUDA module to the site file, or leave out `--no-fetch`. If a Makefile or shell script has a fixed path, change it
      to `nvcc` with `--patch FILE`.
    yields_to: [cxx-standard-too-old, unknown-compute-capability, torch-cuda-mismatch, build-isolation, setuptools-too-new]
    rules:
      - match: |
          cuda_home environment variable is not set
          cuda was not found on the system
          nvcc not found at
          no cmake_cuda_compiler could be found
          cmake_cuda_compiler: \S+ is not a full path
          cmake_cuda_compiler-notfound
          failed to find nvcc
          could not find (?:'?nvcc|compiler set in environment variable cudacxx)
          cannot find (?:the )?'?nvcc
          nvcc binary could not be located
          cuda_toolkit_root_dir not found
          specify cuda_toolkit_root_dir
          could not find cuda \(missing: [\w\s]{0,80}cuda_nvcc_executable
          no cuda toolset found
          error invoking 'nvcc
          command '[^\s']{0,200}nvcc' failed: (?:no such|permission)
          unable to execute '[^\s']{0,200}nvcc'
          cuda_home does not exist
          /bin/nvcc'?: (?:no such file|not found|command not found)
          no such file or directory: '[^\s']{0,300}/nvcc'
      - match: |
          @missing-file
          @missing-command
        where: {file: '.*/nvcc(\.exe)?'}
      - match: |
          @missing-file
          @missing-command
        where: {file: 'nvcc(\.exe)?'}
        unless: |
          ^(?:\[\d+/\d+\] )?\S{1,200} << /bin/nvcc -[\w-]+
          cuda compiler identification is nvidia
          ^sh: (?:line )?\d+: nvcc: (?:command )?not found
      - match: &no_nvcc |
          no cuda toolkit found
          nvcc was not found
          nvcc not in path
          which: no nvcc in
          sh: (?:line )?\d+: nvcc: (?:command )?not found
        then: |
          'nonetype' object has no attribute
          unsupported operand type\(s\) for \+: 'nonetype'
          name 'bare_metal_version' is not defined
          cuda\.h: no such file
      - {match: *no_nvcc, level: report}
      - match: |
          unsupported operand type\(s\) for \+: 'nonetype' and 'str'
        needs: /bin/nvcc
      - match: 'cuda runtime version: could not collect'
        needs: 'cuda used to build pytorch: \d'
        level: report

  stale-system-nvcc:
    symptom: >-
      `CUDA version too low`, or an unknown flag, from `/usr/bin/nvcc`.
    summary: The build picked the operating system's old nvcc[[ (CUDA {cuda})]].
    fix: >-
      Load the toolkit[[ (`module load cuda/{wanted_cuda}`)]], `export PATH=$CUDA_HOME/bin:$PATH CUDACXX=$CUDA_HOME/bin/nvcc`, and use a new
      build folder, since cmake remembers its choice.
    rules:
      - match: |
          cuda version too low
          requires? cuda <V> or (?:higher|above|later|newer)
          is only supported on cuda \d+(?:\.\d+)? and above
          found two conflicting cuda (?:installs|versions)
          findcuda says cuda version is
          could not find cuda\w*: found unsuitable version
      - match: &system_nvcc |
          (?<![\w./-]) << /usr/bin/nvcc
          /usr/lib/nvidia-cuda-toolkit
        then: &too_old_for |
          nvcc fatal\s*: (?:unknown option|value 'c\+\+\d+' is not defined)
          requires the language dialect 'cuda\d+'
      - match: *system_nvcc
        check: system-nvcc-is-older
        then: |
          unsupported gpu architecture
          unsupported gnu version
          mismatches the version that was used
      - match: *system_nvcc
        needs: |
          (?:loading|load) (?:\S+ ){0,3}cuda/1[2-9]
        then: unsupported gpu architecture
      - match: *system_nvcc
        then: |
          value 'sm_30' is not defined for option 'gpu-name'
          -d__cuda_arch__=[23]00
      - match: *too_old_for
        check: system-nvcc-is-older
      - match: |
          nvcc fatal\s*: (?:value 'c\+\+1[47]' is not defined|unknown option '-*(?:generate-dependencies-with-compile|extended-lambda))

  torch-cuda-mismatch:
    symptom: >-
      `The detected CUDA version ... mismatches`.
    summary: >-
      The toolkit[[ (CUDA {cuda})]] and torch's CUDA[[ ({torch_cuda})]] differ in their major version. The one in `nvidia-smi` does not
      count.
    fix: >-
      Point `CUDA_HOME` at a toolkit of torch's version (`module load cuda/{torch_cuda|VERSION}`, or conda-forge's
      `cuda-toolkit[[={torch_cuda}]]`). Or change torch: `pip install --force-reinstall torch --index-url
      https://download.pytorch.org/whl/{cuda_index|cuNNN}`.
    rules:
      - match: |
          mismatches the version that was used
      - match: |
          that does not match the version used to compile pytorch
          does not match the version torch was compiled with
        summary: >-
          This package compares the toolkit[[ (CUDA {cuda})]] with the CUDA that torch was built with[[ ({torch_cuda})]], and refuses the pair.
          It may demand the same minor version too.
        fix: >-
          Use a toolkit of exactly torch's version: `module load cuda/{torch_cuda|VERSION}` or `conda install -c conda-forge cuda-toolkit={torch_cuda|VERSION}`,
          with `CUDA_HOME` set to it.
        with_hpcbuild: >-
          Choose a stack with CUDA {torch_cuda|of exactly torch's version} (`--stack NAME`). If only the minor versions differ, you can turn the package's
          test off with its own switch (`--set NAME=VALUE`) or with `--patch FILE`.
      - match: 'cuda runtime version: \d'
        needs: '@collect-env'
        check: cuda-majors-differ
        level: report

  libcuda-not-found:
    symptom: >-
      `cannot find -lcuda`.
    summary: This node has no driver library, or conda's linker does not look where it is.
    fix: >-
      Link against the stub: `export LIBRARY_PATH=$CUDA_HOME/lib64/stubs:$LIBRARY_PATH` (with conda, `$CONDA_PREFIX/lib/stubs` or
      `$CONDA_PREFIX/targets/x86_64-linux/lib/stubs`). Never put it on `LD_LIBRARY_PATH`.
    rules:
      - match: '@missing-library'
        where: {library: 'cuda|:libcuda\.so.*'}
      - match: '@missing-file'
        where: {file: '.*/libcuda\.so'}
      - match: |
          notfound[\s\S]{0,200}?cuda_(?:cuda|driver)_library
          cuda::cuda_driver<NEARBY>was not found
      - match: libcuda\.so\.1, needed by \S+ not found
        then: undefined reference to 'cu

  cuda-dev-files-missing:
    symptom: >-
      `cuda_runtime_api.h: No such file`, or `cannot find -lcudart`.
    summary: Part of the toolkit[[ (`{file}`)]][[ (`lib{library}`)]] is missing, or not where the build looks.
    fix: >-
      Point `CUDA_HOME` at a complete toolkit. With conda, `conda install -c conda-forge cuda-libraries-dev cuda-cudart-dev cuda-cccl cuda-version={cuda|VERSION}`,
      then add `$CONDA_PREFIX/targets/x86_64-linux/include` to `CPATH` and `$CONDA_PREFIX/lib` to `LIBRARY_PATH`.
    yields_to: [removed-cuda-api]
    rules:
      - match: '@missing-file'
        where: {file: '(thrust|cub|cuda/std)/[\w./]+|cuda/\w+'}
        fix: >-
          CUDA 13 keeps Thrust, CUB and libcu++ in `include/cccl`, which only nvcc searches: `export CPATH=$CUDA_HOME/include/cccl:$CPATH`.
          If the toolkit has no such header at all, `conda install -c conda-forge cuda-cccl cuda-version={cuda|VERSION}`, and add
          `$CONDA_PREFIX/targets/x86_64-linux/include` to `CPATH`.
        with_hpcbuild: >-
          CUDA 13 keeps Thrust, CUB and libcu++ in the toolkit's `include/cccl`, which only nvcc searches. Name that folder with `--set CPATH=FOLDER`.
      - match: '@missing-file'
        where: {file: 'nvml\.h'}
        fix: >-
          NVML's header is a package of its own. Run `pip install --target nvml nvidia-nvml-dev` (with `-cu12` or `-cu11` at the
          end for those releases), and put the full path of the folder that holds `nvml.h` on `CPATH`.
      - match: '@missing-library'
        where: {library: '<CUDA_LIBRARY>'}
      - match: '@missing-file'
        where:
          file: '(.*/)?((cuda|cublas|cusparse|cusolver|curand|cufft|cudnn|cupti|nvrtc|nvtoolsext|nvml|nvjitlink|cooperative_groups|vector_types|driver_types|device_launch_parameters|library_types|cucomplex|mma)(lt|dn|sp|xt|gl|_(runtime|fp|bf|v2|api|kernel|profiler|gl_|occ|pipe)\w*)?\.h|(thrust|cub|nv|crt|nvtx3|cuda/std|cooperative_groups)/[\w./]+|lib<CUDA_LIBRARY>\.(so|a))|cuda/\w+'
      - match: |
          could not find cuda\w* \(missing: (?![\w\s]{0,80}nvcc)[\w\s]{0,80}(?:cudart|include_dir)
          notfound\b[\s\S]{0,200}?\bcuda_<CUDA_LIBRARY>_library
          cuda::<CUDA_LIBRARY>[\s\S]{0,60} << was not found
          failed to find nvtoolsext

  toolkit-mixed:
    symptom: >-
      `cicc: not found`, or `Unsupported .version` from ptxas.
    summary: nvcc does not find the other parts of its toolkit, or finds those of another release.
    fix: >-
      Set `CUDA_HOME` to the one folder of a whole toolkit, with no colon in it, and `export PATH=$CUDA_HOME/bin:$PATH`. Do not start nvcc
      through a copy or a link. With conda, give all CUDA packages one release: `conda install -c conda-forge cuda-toolkit={cuda|VERSION}`.
    with_hpcbuild: Choose another toolkit with `--stack NAME`, or correct this stack's `cuda_home` in the site file.
    rules:
      - match: '@missing-command'
        where: {file: '(.*/)?(cicc|cudafe\+\+|ptxas|fatbinary|nvlink)'}
      - match: |
          (?:cicc|cudafe\+\+|ptxas|fatbinary|nvlink)<COLON> << no such file
          unsupported \.version <V>; current version is
          cuda compiler and cuda toolkit headers are incompatible
          nvlink... << newer than toolkit
          path to libdevice library not specified
          (?:fatbinary|ptxas) fatal\s*: unknown option '-*(?:image3|cicc-cmdline|embedded-fatbin)

  nccl-too-old:
    symptom: >-
      `identifier "ncclSend" is undefined`.
    summary: The NCCL that the build found is older than the source needs[[, and lacks `{name}`]][[, and lacks `{symbol}`]].
    fix: >-
      Unload the old NCCL module, and take it off `CPATH`, `LIBRARY_PATH` and `LD_LIBRARY_PATH`. Then load a newer one, or put torch's own first:
      `site-packages/nvidia/nccl/include` on `CPATH`, and the `lib` beside it on the other two.
    with_hpcbuild: >-
      The job supplies torch's own NCCL. Take any other off `CPATH` and out of the stack's modules. If torch's is too old, build an older `--ref`.
    yields_to: [torch-libraries-mismatch, cuda-dev-files-missing]
    rules:
      # Every release has the basic names, so their absence means that nccl.h or the library was left out.
      - match: '@undeclared-name'
        where: {name: &newer_nccl 'nccl(?!comm_t$|result_t$|uniqueid$|success$|allreduce$|comminitrank$|geterrorstring$|getuniqueid$|commdestroy$|check$)[a-z]\w+'}
        unless: nccl(?:comm_t|result_t|uniqueid|success)' (?:is undefined|was not declared|does not name|has not been)
      - match: '@undefined-symbol'
        where: {symbol: *newer_nccl}
