format: 1
title: hpcbuild's own checks and jobs
causes:
  torch-missing:
    own: true
    symptom: >-
      `No module named 'torch'`.
    summary: The build's Python has no torch.
    fix: Activate or name (`--env`) an env that has one, or install a CUDA build of torch.
    rules:
      - match: no module named '?torch\b(?![_.])

  torch-cpu-only:
    own: true
    symptom: >-
      `torch.version.cuda` is `None`; torch may claim that `CUDA_HOME` is not set.
    summary: The env's torch is a CPU-only build.
    fix: >-
      `pip install --force-reinstall torch[[=={torch}]] --index-url https://download.pytorch.org/whl/{cuda_index|cu126}`. With pip, then
      build with `--no-build-isolation`.
    rules:
      - match: torch not compiled with cuda enabled
        any_log: true
      - match: torch\.version\.cuda
        then: |
          'nonetype' object (?:has no attribute '(?:split|replace|startswith)'|is not subscriptable)
          expected string or bytes-like object
          invalid version: '?none
        needs: |
          ^[^\n]{0,200} << torch\.version\.cuda(?:\.(?:split|replace|startswith)|\)|\[)
        any_log: true

  env-changed:
    own: true
    summary: torch, Python or the toolchain changed while the job was queued.
    fix: Submit again.

  toolchain-broken:
    own: true
    symptom: >-
      `cannot execute 'cc1plus'`, or another failed trial compile.
    summary: The compilers cannot build a trivial program.
    fix: >-
      Choose modules under which `nvcc` runs, and `gcc` and `g++` have one version. For cmake, export `CC` and `CXX`, and use a new folder.
    rules:
      - match: |
          (?:cannot execute|error trying to exec) 'cc1(?:plus)?'
          is not able to compile a simple test program
          (?:cc1plus|cc1|cicc): error while loading shared libraries
          failed to preprocess host compiler properties
          no cmake_(?:c|cxx)_compiler could be found
          cmake_(?:c|cxx)_compiler not set, after enablelanguage
          cmake_(?:c|cxx)_compiler: \S+ is not a full path
          could not find compiler set in environment variable (?:cc|cxx)
        any_log: true

  source-not-found:
    own: true
    summary: git or the package index does not know that ref, URL or package.
    fix: Check the spelling with `git ls-remote URL` or `pip index versions NAME`.
    rules:
      - match: |
          \(from versions: none\)
          was not found in the package registry
        unless: &other_reason |
          require a different python version
          certificate verify failed
          could not fetch url
          ignoring indexes
        any_log: true
        summary: The package index has no release of that name for this Python and platform.
        fix: Check the spelling. Many research packages are not on the index; install those from their repository or folder.
        with_hpcbuild: 'Check the spelling. If it is not on the index, name its repository or folder: `hpcbuild submit git+URL`.'
      - match: |
          pathspec '(?!csrc/)[^\n']{1,200}' did not match
          remote branch \S+ not found
          couldn't find remote ref
          repository '[^\n']{1,300}' (?:not found|does not exist)
          does not appear to be a git repository
          no matching distribution found

  edit-not-applied:
    own: true
    summary: A recipe edits text that this revision lacks.
    fix: Build a `--ref` that the recipe knows, or copy the recipe and adapt the edit.

  patch-not-applied:
    own: true
    summary: A `--patch` file does not fit this source.
    fix: Make it again with `git diff`, or build the `--ref` that it was made for. Leave it out if the source has the change.

  gpu-not-decided:
    own: true
    summary: The build depends on a property of one GPU, and the planned GPUs differ in it, or it is not known for them.
    fix: Name one model with `--arch`, like `--arch a40` or `--arch a100-80gb`. Give each other model an env of its own.

  lfs-pointer:
    own: true
    summary: The build uses a file that is kept in Git LFS, and the source has only its pointer.
    fix: Clone the repository, run `git lfs pull` there, and submit that folder.

  editable-not-decided:
    own: true
    summary: The build read two equal copies of one package, so an editable install cannot tell which one you edit.
    fix: Remove or rename one of them, or leave out `-e`.

  variable-needed:
    own: true
    summary: The build reads an exported variable. Its value is never stored, so `sync` cannot repeat the build.
    fix: Submit once with `--set NAME=VALUE`.

  backend-failed:
    own: true
    summary: The build backend failed on the login node, so the dependencies were read from the package's files.
    fix: Nothing to do. The wheel's own list is checked after the build.

  build-would-fail:
    own: true
    summary: The build script stops before it compiles anything, for a reason that a job would have too.
    fix: >-
      If it refuses the env's Python, use the printed `hpcbuild setup --create`. Otherwise correct the script, or take another
      revision. If it fails only on the login node, add `--force`.

  extension-left-out:
    own: true
    summary: The project holds an extension that nothing imports and its README does not build, so `setup` left it out.
    fix: If you need it, run the `hpcbuild submit` line that the plan prints.

  compiles-at-first-use:
    own: true
    summary: The project compiles code when it runs, so your own jobs need nvcc and a C++ compiler.
    fix: Start each job with `eval "$(hpcbuild env)"`.

  build-downloads:
    own: true
    summary: The build downloads something, and the job may have no network.
    fix: >-
      Make a copy with the command that hpcbuild prints, and point the build at it: with the printed `--set` for git, or with `--patch
      FILE`. If compute nodes have a network, set `network.compute_nodes: open` in the site file.

  other-torch-pinned:
    own: true
    summary: An install file asks for another torch or Python. hpcbuild keeps the env's, and builds for those.
    fix: If the project then fails, use `hpcbuild setup --create ENV`.

  lock-mismatch:
    own: true
    summary: The env, a file or a source is not what the lock was written for.
    fix: For another torch or Python, use `hpcbuild setup --create ENV`. For another hash, ask for a new lock.

  index-without-dates:
    own: true
    summary: The package index does not say when its releases came out, so the newest were taken, whatever the date.
    fix: If a package is too new, name a limit such as `--with 'numpy<2'`, or add an index that gives upload times.

  not-reproducible:
    own: true
    summary: The lock's env had something that a lock cannot hold, such as an uncommitted edit or a secret.
    fix: Supply what the message names, or leave the package out with `--skip NAME`.

  same-name-other-package:
    own: true
    summary: Forks share a name and version, and some well-known names on the package index belong to unrelated projects.
    fix: Name the source as `git+URL` or a folder. Different forks need different envs.

  not-in-install-file:
    own: true
    summary: >-
      `setup` runs no script or task of a project, guesses no package's name, uses no index that only a README names,
      and adds no conda packages to an existing env.
    fix: Add what is left out with `--with WHAT`. Install conda packages yourself, or use `--create`.

  dependency-missing:
    own: true
    summary: The wheel requires a package that could not be known before the build.
    fix: Submit again. The wheel is stored, and its dependencies are then fetched.

  import-undeclared:
    own: true
    summary: The package imports {import|a module} that it does not require and the env lacks.
    fix: >-
      Run `hpcbuild submit {import|NAME}` (use the package's name if it differs), then your command again; the wheel is stored. Or add it to
      a recipe's `requires`. If the module that fails is not meant to be imported, list those that are under `imports` there.
    rules:
      - match: '@missing-module'
        where: {import: '\w+'}
        needs: 'error \[check-failed\]: importing'

  dependency-conflict:
    own: true
    symptom: >-
      `ResolutionImpossible`.
    summary: The requirements conflict with each other, or with the env's torch or other packages.
    fix: Build a release that accepts what is installed, change the package that objects, or use another env.
    rules:
      - match: |
          resolutionimpossible
          have conflicting dependencies
          no solution found when resolving

  compile-error-ignored:
    own: true
    summary: A file did not compile or link, and `setup.py` went on without that extension.
    fix: Fix the error with `--patch FILE`, or `--set` the package's switch that turns the extension off.

  build-changed-env:
    own: true
    summary: The build tried to write into the env.
    fix: Remove that step with `--patch FILE`.

  checkout-error:
    own: true
    summary: A file in your checkout does not compile.
    fix: Correct it, and submit again. `hpcbuild logs` shows all the errors.

  allocation-not-used:
    own: true
    summary: >-
      `submit -e` queued a job, since the shell is on a login node, the allocation has no GPU, or the site installs from login nodes.
    fix: Use `srun hpcbuild submit -e .`, with `--no-gpu-check` if there is no GPU.

  stored-build-outdated:
    own: true
    symptom: >-
      A source that was built before is built again.
    summary: Something that the stored build was made from has changed.
    fix: Nothing needs doing. The plan names what changed; undo that to use the stored build.

  variable-overridden:
    own: true
    symptom: >-
      A variable that you exported has no effect on the build.
    summary: The package's recipe sets or removes that variable.
    fix: Give it with `--set NAME=VALUE`, which takes precedence over the recipe.

  native-cpu-code:
    own: true
    symptom: >-
      `Illegal instruction` on another node.
    summary: The package was built with `-march=native`.
    fix: If your jobs run on other CPUs, turn that flag off with `--set` or `--patch FILE`.

  files-purged:
    own: true
    summary: A package in the env has lost files, as by a purge of scratch.
    fix: >-
      `setup` installs the same release again where it can, and otherwise prints the command. Keep envs on storage that is not purged.

  project-does-not-start:
    own: true
    summary: The project's main script would fail as it starts, so the env is unchanged.
    fix: >-
      Add what it lacks, or another release of it, with `--with WHAT`. If the code is made for another torch or Python, run
      `hpcbuild setup --create ENV`. `--entry SCRIPT` names the scripts that you need, and `--no-start-check` installs without the proof.

  check-failed:
    own: true
    vague: true
    summary: The new build failed its check, so the env is unchanged.
    fix: >-
      `hpcbuild logs` has the whole error. Correct the source with `--patch FILE`, or name another release. If the module that fails is not
      meant to be imported, list those that are under `imports` in a recipe.
    yields_to: [import-undeclared]
    rules:
      - match: |
          error \[check-failed\]: the gpu code in
          error \[check-failed\]: the recipe's check of
          error \[check-failed\]: your --check command
        fix: >-
          Read `hpcbuild logs`. If the node's GPU or your `--check` is at fault, submit again; the wheel is stored. `--no-gpu-check` skips
          the GPU.

  wheel-invalid:
    own: true
    summary: A wheel is damaged, would write outside its folder, or disagrees with those it is merged with.
    fix: Build it again with `hpcbuild submit --force`.
    rules:
      - match: |
          wheel '[^\n']{1,200}' located at ...is invalid
          do not match the hashes

  input-missing:
    own: true
    vague: true
    summary: A job found no result from the job before it.
    fix: See why with `hpcbuild logs`, and submit again.

  install-conflict:
    own: true
    summary: The wheel would replace files of another package, of conda or of another tool's editable install.
    fix: Remove that copy (`pip uninstall NAME` or `conda remove --force NAME`), and submit again.
    rules:
      - match: |
          uninstall-(?:no-record-file|distutils-installed-package)
          it is a distutils installed project

  install-shadowed:
    own: true
    summary: Python would import another copy, from `PYTHONPATH`, `~/.local` or a `.pth` file.
    fix: Take that copy off the path, and submit again; the wheel is stored.

  superseded:
    own: true
    summary: A later request for the same package was installed first, so this run installed nothing.
    fix: Submit it again if you want this version.

  lock-busy:
    own: true
    summary: Another hpcbuild process or job holds the env, store or mirror.
    fix: Wait for it (`hpcbuild status`), and try again.

  store-unsafe:
    own: true
    summary: Anybody can write to the store, and so put code into your env.
    fix: Have its owner run `chmod -R o-w` on it, or use your own.

  node-failure:
    own: true
    symptom: >-
      `DUE TO NODE FAILURE`.
    summary: The node went down.
    fix: Submit again. If it fails twice, tell the help desk.
    rules:
      - match: |
          due to node failure
          error: node failure on

  preempted:
    own: true
    symptom: >-
      `DUE TO PREEMPTION`.
    summary: A job of higher priority took the node.
    fix: Submit again, if possible to a partition or QOS without preemption.
    rules:
      - match: due to preemption

  job-cancelled:
    own: true
    symptom: >-
      `CANCELLED AT`, with no reason.
    summary: Somebody cancelled the job.
    fix: Submit again. `sacct -X -j JOB -o state%30` shows who it was.
    rules:
      - match: cancelled at \S+ \*\*\*

  job-held:
    own: true
    symptom: >-
      `JobHeldUser`, `JobHeldAdmin`, `PartitionConfig` or `AssocGrpBillingMinutes`.
    summary: >-
      The job will not start: it is held, its budget is spent, or its partition does not admit it.
    fix: >-
      `scontrol release JOB` lifts your own hold. Otherwise ask the help desk, or `hpcbuild cancel` and choose another `--account` or
      `--partition`.
    rules:
      - match: |
          \(jobheld(?:user|admin)\)
          launch failed requeued held

  job-lost:
    own: true
    summary: Slurm no longer knows the job, and it left no result.
    fix: Read `hpcbuild logs`, check that the nodes share the run's folder, and submit again.

  slurm-unreachable:
    own: true
    symptom: >-
      `Unable to contact slurm controller`, or `Socket timed out`.
    summary: Slurm does not answer. Running jobs carry on.
    fix: Run `hpcbuild status` when `sinfo` answers again.
    rules:
      - match: |
          unable to contact slurm controller
          socket timed out on send/recv

  slurm-rejected:
    own: true
    symptom: >-
      `Batch job submission failed`.
    summary: Slurm refused the script, perhaps by a rule of the site.
    fix: Follow sbatch's message. `hpcbuild submit --scripts` shows the script.
    rules:
      - match: |
          batch job submission failed
          does not look like a batch script
          script contains dos line breaks

  ssh-failed:
    own: true
    summary: The SSH connection failed. Submitted jobs carry on.
    fix: Make `ssh -v HOST` work first.
    rules:
      - match: permission denied \((?:publickey|gssapi|keyboard|password)

  host-key-changed:
    own: true
    symptom: '`REMOTE HOST IDENTIFICATION HAS CHANGED`.'
    summary: The site replaced its key, or somebody is intercepting the connection.
    fix: Only if the new fingerprint is the one that the site publishes, run `ssh-keygen -R HOST`.
    rules:
      - match: remote host identification has changed
        then: host key verification failed

  unknown:
    vague: true
    summary: It failed for a reason that hpcbuild does not know.
    fix: >-
      Start from the first error, and search the package's issue tracker for it. Pass a change with `--patch FILE`, or a switch with
      `--set`, `--build-option` or `-C`.

  none:
    summary: The log shows no failure.
    fix: If a job ended early all the same, `sacct -j JOB` gives its state.
