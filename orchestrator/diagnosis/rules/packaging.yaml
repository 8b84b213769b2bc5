format: 1
title: Sources and Python packaging
causes:
  missing-submodules:
    symptom: >-
      `dependencies/fmt/src/format.cc` or `cutlass/...` is missing, or `Some tiny-cuda-nn dependencies are missing`.
    summary: >-
      The checkout's submodules are empty[[, so `{file}` is missing]]. It was cloned without `--recursive` or came from a ZIP.
    fix: >-
      Run `git submodule update --init --recursive` in it, on a node with network access. A ZIP cannot be completed that way; use `git clone --recursive`.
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
    symptom: "`No module named 'torch'` while pip gets the requirements to build, although torch is installed."
    summary: >-
      `setup.py` imports torch, but the installer ran it in a temporary environment that has none.
    fix: >-
      With torch installed in your env, `pip install setuptools wheel ninja`, then repeat the install with `--no-build-isolation` (pip and uv).
    rules:
      - match: |
          no module named '?torch\b(?![_.])
          (?:error|exception):... << (?:torch|pytorch) (?:is (?:required|not installed|not found)|must be installed|not found)
          unable to import torch
        needs: '@isolated-build'

  setuptools-too-new:
    symptom: "`No module named 'pkg_resources'`, or `cannot import name 'packaging' from 'pkg_resources'`."
    summary: The package or torch uses `pkg_resources`, which this setuptools has cut down or dropped.
    fix: >-
      `pip install "setuptools<81" wheel`, then build with `--no-build-isolation` so that this version is used. torch 2.1 and older need `"setuptools<70"`.
    rules:
      - match: |
          cannot import name '\w+' from 'pkg_resources
          module 'pkg_resources' has no attribute
        fix: '`pip install "setuptools<70" wheel`, then build with `--no-build-isolation` so that this version is used.'
      - match: |
          no module named '?pkg_resources
          cannot import name '\w+' from 'setuptools
          no module named 'setuptools\.(?:command\.\w+|extern)
          no module named 'distutils\.msvccompiler

  env-not-writable:
    symptom: "`Permission denied` or `Read-only file system` for `site-packages`, or `externally-managed-environment`."
    summary: The install goes into a shared or system Python that you cannot write to.
    fix: >-
      Make an env of your own (`python -m venv --system-site-packages ~/envs/NAME`, or `conda create -n NAME`), activate it in the job,
      and check with `which python` that it is the one in use.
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
