format: 1
title: Sources and Python packaging
causes:
  missing-submodules:
    symptom: >-
      `dependencies/fmt/...` or `cutlass/...` is missing.
    summary: The submodules are empty[[, so `{file}` is missing]].
    fix: Run `git submodule update --init --recursive` on a node with a network. Replace a ZIP with `git clone --recursive`.
    rules:
      - match: |
          dependencies are missing\. if you forgot
          forgot the '--recursive' flag
          did you run 'git submodule update
          error[\s\S]{0,300}\b(?:run|calling|try) ' << git submodule update --init
          (?:dependencies|third_?party|external|extern|submodules|3rdparty|deps)/[\s\S]{0,120} << does not contain a cmakelists\.txt
          add_subdirectory given source '(?:dependencies|third_?party|external|extern|submodules|3rdparty|deps)/
          submodules/<PATH>'?[\s\S]{0,60} << neither 'setup\.py' nor 'pyproject\.toml' found
          (?:cutlass|composable_kernel) is missing
      - match: |
          rpc failed
          early eof
        then: |
          dependencies are missing\. if you forgot
          (?:dependencies|cutlass|fmt)/\S+'?<COLON> << no such file
          (?:dependencies|cutlass|fmt)/[^\n]* << missing and no known rule
      - match: '@missing-file'
        where:
          file: '(.*/)?((dependencies|third_?party|3rdparty|externa?l?|submodules)/.*\.(c|cc|cpp|cu|h|hpp|cuh|txt|cmake)|(fmt|cutlass|cute|glm|cmrc|pcg32)/[\w./]+\.(h|hpp|cuh|cc))'

  build-isolation:
    symptom: >-
      `No module named 'torch'` in pip's build, although torch is installed.
    summary: The installer ran `setup.py` in a temporary env without torch.
    fix: >-
      `pip install setuptools wheel ninja`, then install with `--no-build-isolation`.
    rules:
      - match: |
          no module named '?torch\b(?![_.])
          (?:error|exception):... << (?:torch|pytorch) (?:is (?:required|not installed|not found)|must be installed|not found)
          unable to import torch
        needs: '@isolated-build'

  setuptools-too-new:
    symptom: >-
      `No module named 'pkg_resources'`, or `cannot import name 'packaging'`.
    summary: This setuptools has cut down or dropped `pkg_resources`.
    fix: >-
      `pip install "setuptools<81" wheel` (`<70` up to torch 2.1), then build with `--no-build-isolation`.
    rules:
      - match: |
          cannot import name '\w+' from 'pkg_resources
          module 'pkg_resources' has no attribute
        fix: '`pip install "setuptools<70" wheel`, then build with `--no-build-isolation` so that this version is used.'
      - match: |
          no module named '?pkg_resources
          cannot import name '(?:feature|test|upload|register|packaging|get_unpatched)' from 'setuptools
          no module named 'setuptools\.(?:command\.(?:test|upload|upload_docs|register|bdist_wininst)|extern|package_index)
          no module named 'distutils\.msvccompiler

  setuptools-too-old:
    symptom: >-
      `No module named 'setuptools.command.bdist_wheel'`, `project.license must be valid`, or a missing `build_editable` hook.
    summary: The package needs a newer setuptools.
    fix: >-
      `pip install "setuptools>={setuptools|77},<81"`, then build again. The upper limit keeps `pkg_resources`, which many builds import.
    with_hpcbuild: >-
      Pass a `--recipe` with `build_requires: ["setuptools>={setuptools|77},<81"]`. Only the build gets it.
    rules:
      - match: |
          no module named 'setuptools\.command\.bdist_wheel
          cannot import name 'bdist_wheel' from 'setuptools
        facts: {setuptools: '70.1'}
      - match: |
          no module named 'setuptools\.(?:command\.(?:build|editable_wheel)'|errors|modified)
          cannot import name '(?:find_namespace_packages|build|editable_wheel|\w+error)' from 'setuptools
          module 'setuptools\.build_meta' has no attribute '(?:__legacy__|build_editable)
          is missing the 'build_editable' hook
          project\.license' must be valid exactly by one definition
          project' must not contain \{'license-files'\}
          (?:error|conflict):... << requirement\.parse\('setuptools>=

  build-dependency-missing:
    symptom: >-
      `invalid command 'bdist_wheel'`, or `No module named ...` from `setup.py`.
    summary: The build needs {import|a package} that its Python lacks.
    fix: '`pip install {import|NAME}`, then build again with `--no-build-isolation`.'
    with_hpcbuild: >-
      Pass a `--recipe` with `build_requires: [{import|NAME}]`. Only the build gets it.
    yields_to: [shell-not-initialized, module-not-found, mixed-pythons, build-isolation]
    rules:
      - match: |
          invalid command 'bdist_wheel'
          cannot import name 'bdist_wheel' from 'wheel
        facts: {import: wheel}
      - match: '@missing-module'
        where: {import: 'wheel|setuptools|setuptools_(scm|rust)|packaging|numpy|scipy|cython|psutil|pybind11|nanobind|ninja|cmake|versioneer|tomli?|jinja2|cffi|pccm|requests|pkgconfig|hatchling|flit_core|scikit_build_core|pip|einops'}
        needs: '@build-script'
        level: first-error
      # These three have another name on the index.
      - {match: no module named 'yaml', facts: {import: PyYAML}, needs: '@build-script', level: first-error}
      - {match: no module named 'skbuild', facts: {import: scikit-build}, needs: '@build-script', level: first-error}
      - {match: no module named 'mesonpy', facts: {import: meson-python}, needs: '@build-script', level: first-error}
      - match: |
          cannot import '(?P<import>setuptools|hatchling|flit_core|scikit_build_core)\.\w+'

  needs-gpu-to-build:
    symptom: >-
      `Cuda is not available` or `No GPUs found`, before any compile.
    summary: >-
      `setup.py` refuses to build without a GPU.
    fix: >-
      Build in a job that has a GPU (`srun --gpus=1 ...`), with a CUDA build of torch and `CUDA_HOME` set. Or remove the test of
      `torch.cuda.is_available()` from `setup.py`, and set `TORCH_CUDA_ARCH_LIST`.
    with_hpcbuild: Build on a GPU node with `--placement single`. The job can answer for torch, but not for `nvidia-smi`.
    yields_to: [nvcc-not-found, unknown-compute-capability, driver-too-old]
    rules:
      - match: |
          (?:error|exception):... << (?:cuda|gpu) (?:is )?(?:not |un)availab(?:le|el)
          (?:error|exception):... << no (?:cuda )?(?:gpus?|devices?) (?:is |are |was |were )?(?:found|detected)
          (?:error|exception):... << only (?:avai?li?able|supported) (?:for|on|with) (?:cuda|gpu)
          (?:error|exception):... << (?:gpu|cuda device) is (?:required|needed)
          (?:error|exception):... << (?:requires|needs) an? (?:cuda |nvidia )?gpu
          torch\.cuda\.is_available\(\)[^\n]{0,200}\s[\s^~]{0,400} << assertionerror
        needs: '@build-script'
        level: first-error

  editable-folder-missing:
    symptom: >-
      `could not create 'package/_C....so'`.
    summary: An in-place build lacks the folder[[ `{folder}`]] for its extension.
    fix: Create it[[ (`mkdir -p {folder}`)]] beside `setup.py`, or install without `-e`.
    rules:
      - match: |
          could not create '(?!build/)(?P<folder><PATH>)/[\w.-]{1,200}\.(?:so|pyd)': no such file

  git-metadata-missing:
    symptom: >-
      `setuptools-scm was unable to detect version`, or a failed `git describe`.
    summary: The build asks git about a copy with no history or tags.
    fix: >-
      Build from a full clone (`git clone --recursive URL`, or `git fetch --tags --unshallow` in a shallow one). With setuptools-scm,
      `export SETUPTOOLS_SCM_PRETEND_VERSION=VERSION` also works.
    with_hpcbuild: >-
      Build from the repository: `hpcbuild submit git+URL@TAG`. With setuptools-scm, `--set SETUPTOOLS_SCM_PRETEND_VERSION=VERSION` also works.
    yields_to: [git-dubious-ownership, missing-submodules]
    rules:
      - match: |
          scm was unable to detect version
          versioning for this project requires either an sdist
          invalidgitrepositoryerror:
      - match: |
          fatal: not a git repository
          no names found, cannot describe
          no tags can describe
        then: |
          command '\[?'?(?:[\w/]{0,40}/)?git\b... << returned non-zero exit status 128

  git-dubious-ownership:
    symptom: >-
      `detected dubious ownership`.
    summary: git refuses another user's checkout[[, `{checkout}`]].
    fix: Clone it yourself or, if you trust its owner, `git config --global --add safe.directory {checkout|PATH}`.
    rules:
      - match: &dubious |
          dubious ownership in repository at '(?P<checkout>[^\n']{1,300})'
          unsafe repository \('(?P<checkout>[^\n']{1,300})' is owned by someone else
        then: |
          returned non-zero exit status 128
          exit code: 128
          could not read from remote repository
          scm was unable to detect version
          git introspection failed
      - match: *dubious
        level: first-error
        unless: |
          \d[:)]+ (?:fatal )? << error:

  mixed-pythons:
    symptom: >-
      `No module named '_sysconfigdata_...'` or `'encodings'`, `SRE module mismatch`, or `module was compiled for Python`.
    summary: One Python loads another's files, usually through leftover variables.
    fix: >-
      `unset PYTHONPATH PYTHONHOME _PYTHON_SYSCONFIGDATA_NAME _CONDA_PYTHON_SYSCONFIGDATA_NAME`, unload other Python modules, and build in a
      clean folder. Failing that, make the env again.
    yields_to: [env-damaged]
    rules:
      - match: |
          no module named '?_sysconfigdata\w*
          no module named '?encodings\b
          sre module mismatch
          unsupported tag \('cp(\d+)', 'cp(?!\1)\d
          python version mismatch: module was compiled for
          module use of python\d+\.dll conflicts
          bad magic number in '
      - match: '@undefined-symbol'
        where: {symbol: '_?py(unicode|object|long|type|thread|frame|err|cmethod|interpreter|gilstate|eval|_)\w*'}

  env-not-writable:
    symptom: >-
      `Permission denied` or `Read-only file system` for `site-packages`, or `externally-managed-environment`.
    summary: You cannot write to this Python.
    fix: Make your own env (`python -m venv --system-site-packages FOLDER`, or `conda create`), and activate it in the job.
    rules:
      - match: |
          can't create or remove files in install directory
          permission denied: '[^\n']{0,300}(?:site-packages|dist-packages|/bin/)
          read-only file system: '[^\n']{0,300}(?:site-packages|dist-packages|/bin/|/\.local)
          /(?:site|dist)-packages\S{0,200} << : (?:permission denied|read-only file system)
          could not install packages due to an \w+: \[errno (?:13|30)\]
          consider using the '--user' option
          environmentnotwritableerror
          does not have write permissions to the target environment
          externally-managed-environment
          is externally managed

  env-managed:
    own: true
    summary: uv and pixi reset their env to the lock file, which removes hpcbuild's builds.
    fix: >-
      Use `uv run --no-sync`, `uv sync --inexact --no-install-package NAME` or `pixi run --as-is`. Repeating the hpcbuild command restores a
      build from the store.

  cross-device-rename:
    symptom: >-
      `Invalid cross-device link`.
    summary: The build renames a file onto another file system, as a `setup.py` does that moves a downloaded wheel into pip's cache.
    fix: >-
      Add `--no-cache-dir`, or put `TMPDIR`, `PIP_CACHE_DIR` and the source on one file system. If it had downloaded a wheel, you can also install
      that one directly.
    with_hpcbuild: Set the package's switch that makes it compile, such as `--set NAME_FORCE_BUILD=TRUE`, or change its `os.rename` to `shutil.move` with `--patch FILE`.
    rules:
      - match: |
          invalid cross-device link
          \[errno 18\]
          cross-device link not permitted

  env-damaged:
    symptom: >-
      `No module named 'encodings'` with `PYTHONHOME = (not set)`, or `No module named 'pip._internal'`.
    summary: Files of the env are gone, as after a purge of scratch.
    fix: Make the env again, on storage that is not purged.
    with_hpcbuild: Make a new env on storage that is not purged, with `hpcbuild setup --create ENV` in the project's folder. Stored builds are used again.
    rules:
      - match: no module named '?encodings\b
        needs: pythonhome = \(not set\)
      - match: |
          no module named '?pip\._(?:internal|vendor)\b(?!\.)
          /torch/lib/libtorch_global_deps\.so<COLON> << cannot open shared object
