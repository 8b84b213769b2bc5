format: 1
title: hpcbuild's own checks and jobs
causes:
  torch-missing:
    own: true
    symptom: "`No module named 'torch'`, outside an isolated build."
    summary: The Python that ran the build has no torch.
    fix: Activate the env that has torch, or pass `--env`. If there is none, install a CUDA build of torch; hpcbuild never does that for you.
    rules:
      - match: no module named '?torch\b(?![_.])

  torch-cpu-only:
    own: true
    symptom: '`torch.version.cuda` is `None`. torch may then claim that `CUDA_HOME` is not set, even when it is.'
    summary: The env's torch is a CPU-only build, which cannot build or run a CUDA extension.
    fix: >-
      Install a CUDA build: `pip install --force-reinstall torch[[=={torch}]] --index-url https://download.pytorch.org/whl/{cuda_index|cu126}`.
    rules:
      - match: torch not compiled with cuda enabled

  env-changed:
    own: true
    symptom: The job stops before it compiles or installs, and says what differs from the time of submission.
    summary: torch, Python or the toolchain changed while the job was queued, so the planned build would not fit.
    fix: Submit again. The new run is planned for the env as it is now.

  toolchain-broken:
    own: true
    symptom: A trial compile fails, for instance with `cannot execute 'cc1plus'`.
    summary: The compilers cannot build even a trivial program.
    fix: >-
      Check that `gcc`, `g++` and `nvcc` run after the site's modules are loaded, and that `gcc` and `g++` have the same version. Otherwise choose other modules.
    rules:
      - match: |
          (?:cannot execute|error trying to exec) 'cc1(?:plus)?'
          is not able to compile a simple test program
          (?:cc1plus|cc1|cicc): error while loading shared libraries
          failed to preprocess host compiler properties
          no cmake_(?:c|cxx)_compiler could be found

  source-not-found:
    own: true
    symptom: git or the package index does not know the ref, URL or package.
    summary: The source does not exist under that name.
    fix: Check the spelling. `git ls-remote URL` lists a repository's branches and tags, and `pip index versions NAME` a package's releases.
    rules:
      - match: |
          pathspec '(?!csrc/)[^\n']{1,200}' did not match
          remote branch \S+ not found
          couldn't find remote ref
          repository '[^\n']{1,300}' (?:not found|does not exist)
          does not appear to be a git repository
          no matching distribution found

  edit-not-applied:
    own: true
    symptom: The run names a recipe's source edit that matched nothing.
    summary: The recipe changes a piece of source text that this revision does not have.
    fix: Build a revision that the recipe knows (`--ref`), or copy the recipe and adapt the edit.

  dependency-conflict:
    own: true
    symptom: '`ResolutionImpossible`, or a requirement that an installed package does not meet.'
    summary: The package's requirements conflict with each other or with what the env has. hpcbuild never upgrades an env's packages.
    fix: Change the named dependency yourself, build a release that accepts the installed one, or use another env.
    rules:
      - match: |
          resolutionimpossible
          have conflicting dependencies
          no solution found when resolving

  check-failed:
    own: true
    vague: true
    symptom: The wheel is built, but its import or its GPU check fails.
    summary: The new build failed its check, so it was not installed and the env is unchanged.
    fix: Read the check's error in `hpcbuild logs`. If the node's GPU is at fault, submit again, or skip the GPU with `--no-gpu-check`.

  wheel-invalid:
    own: true
    symptom: A wheel is refused before it is merged, stored or installed.
    summary: The wheel is damaged, fails its checksum, would write outside its folder, or disagrees with the wheels it is to be merged with.
    fix: Build it again with `hpcbuild submit --force`. If it is refused again, the message names the file at fault.
    rules:
      - match: |
          wheel '[^\n']{1,200}' located at ...is invalid
          do not match the hashes

  input-missing:
    own: true
    vague: true
    symptom: A check or install job ends at once.
    summary: The job found no result from the job before it, which failed or whose files were removed.
    fix: '`hpcbuild logs` shows what happened to the earlier job. Mend that and submit again.'

  install-conflict:
    own: true
    symptom: The install is refused, and names a file or package.
    summary: Files that the wheel would replace belong to another package, to conda or to an editable install.
    fix: Remove that copy with the tool that installed it (`conda remove --force NAME` or `pip uninstall NAME`), then submit again.
    rules:
      - match: |
          uninstall-(?:no-record-file|distutils-installed-package)
          it is a distutils installed project

  lock-busy:
    own: true
    symptom: A command gives up waiting for a lock, and names its owner.
    summary: Another hpcbuild process or job is working on the same env, store or mirror.
    fix: Wait for it to finish (`hpcbuild status`), then try again.

  store-unsafe:
    own: true
    symptom: A shared store is refused.
    summary: Anybody can write to the store, so anybody could put code into your env.
    fix: Have its owner run `chmod -R o-w` on it, or use your own store.

  node-failure:
    own: true
    symptom: '`CANCELLED ... DUE TO NODE FAILURE`, or the state `NODE_FAIL`.'
    summary: The node went down while the job ran. The build is not at fault.
    fix: Submit again. If the same node fails twice, tell the site's help desk.
    rules:
      - match: |
          due to node failure
          error: node failure on

  preempted:
    own: true
    symptom: '`CANCELLED ... DUE TO PREEMPTION`.'
    summary: Slurm gave the node to a job of higher priority.
    fix: Submit again, if possible to a partition or QOS without preemption.
    rules:
      - match: due to preemption

  job-cancelled:
    own: true
    symptom: '`*** JOB 123 ON node CANCELLED AT ... ***`, with no reason.'
    summary: You, an administrator or Slurm cancelled the job.
    fix: Submit again. `sacct -X -j JOB -o state%30` shows the user id that cancelled it.
    rules:
      - match: cancelled at \S+ \*\*\*

  job-held:
    own: true
    symptom: The job stays pending as `JobHeldUser`, `JobHeldAdmin` or `launch failed requeued held`.
    summary: The job is held, and will not start by itself.
    fix: '`scontrol release JOB` lifts your own hold. For an administrator''s, ask the help desk.'
    rules:
      - match: |
          \(jobheld(?:user|admin)\)
          launch failed requeued held

  job-lost:
    own: true
    symptom: The run's state is `lost`.
    summary: Slurm no longer knows the job, and the job left no result.
    fix: See how far it got with `hpcbuild logs`, check that the run's folder is on a file system that the nodes share, and submit again.

  slurm-unreachable:
    own: true
    symptom: '`Unable to contact slurm controller`, or `Socket timed out on send/recv operation`.'
    summary: Slurm's controller does not answer. Jobs that are running carry on.
    fix: Try again when `sinfo` answers. `hpcbuild status` then picks the run up.
    rules:
      - match: |
          unable to contact slurm controller
          socket timed out on send/recv

  slurm-rejected:
    own: true
    symptom: '`Batch job submission failed`, for a reason other than account, partition or QOS.'
    summary: Slurm refused the job script.
    fix: Follow sbatch's message, which may come from a rule of the site. `hpcbuild submit --dry-run` shows the script.
    rules:
      - match: |
          batch job submission failed
          does not look like a batch script
          script contains dos line breaks

  ssh-failed:
    own: true
    symptom: '`--host` cannot connect or log in.'
    summary: The SSH connection failed.
    fix: Make plain `ssh HOST` work first; `ssh -v HOST` shows where it stops. Jobs already submitted carry on.
    rules:
      - match: permission denied \((?:publickey|gssapi|keyboard|password)

  host-key-changed:
    own: true
    symptom: '`REMOTE HOST IDENTIFICATION HAS CHANGED`.'
    summary: The host's key is not the one on record. The site replaced it, or somebody is intercepting the connection.
    fix: Compare the new fingerprint with the one that the site publishes. Only if they agree, run `ssh-keygen -R HOST` and connect again.
    rules:
      - match: remote host identification has changed
        then: host key verification failed

  unknown:
    vague: true
    symptom: The run failed, and nothing above matches.
    summary: It failed for a reason that hpcbuild does not know.
    fix: Start from the first error, since the later ones usually follow from it, and search the package's issue tracker for its text.

  none:
    symptom: The log ends in success, or has no error.
    summary: The log shows no failure.
    fix: Nothing to do. If a job ended early all the same, `sacct -j JOB` gives its state.
