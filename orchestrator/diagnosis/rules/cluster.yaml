format: 1
title: Cluster and scheduler
causes:
  out-of-memory:
    symptom: >-
      `Killed`, or `oom-kill`.
    summary: The job ran out of memory, most likely with too many compilers[[ ({jobs})]] at once.
    fix: >-
      Allow about 4 GB for each compile: with `--mem=16G`, `export MAX_JOBS=4` and use `cmake --build build -j 4`, never a bare `-j`. Or request more memory.
    with_hpcbuild: Raise `memory_per_compile` in a `--recipe`, or the queue's `memory` in the site file.
    rules:
      - match: |
          detected \d+ oom[-_]kill
          cgroup out-of-memory handler
          oom killed
          out of memory: kill(?:ed)? process
          task \d+: out of memory
          exceeded (?:job|step|\w+) memory limit
          exceeded memory limit
          (?:state\W{1,3}|\d\S*[\s|]+(?:\S+[\s|]+){0,4}) << out_of_me(?:mory|\+)
          killed signal terminated program
          internal compiler error: killed
          unable to execute command: killed
          (?:cc1plus|cc1|cicc|ptxas): out of memory
          virtual memory exhausted
          llvm error: out of memory
          catastrophic error: out of memory
          fatal\s*: memory allocation failure
          ld\b(?:\.\w+)?: ...memory exhausted
          cannot allocate memory(?! in static tls)
          ^memoryerror
          std::bad_alloc(?!: cuda)
          died due to signal 9
          terminated with signal 9
          died with <signals\.sigkill
          \*\*\* \[...\] (?:killed|error 137)
          ^killed$
          (?:line \d+|sh): \d+ << killed
          failed: \[code=137\]
          exit (?:code|status):? (?:137|-9)\b
          已杀死
          ^Убито$
          ^getötet$
          signal getötet hat programm
          ^processus arr.{1,3}t.{1,3}$
          ^terminado \(killed\)
          ^強制終了$
          ^죽었음$
        unless: |
          cancelled at \S+ (?:\*\*\*|due to (?:preemption|node failure))
      - match: |
          exceeded (?:\w+ )?memory limit
          detected \d+ oom[-_]kill

  time-limit:
    symptom: >-
      `DUE TO TIME LIMIT`.
    summary: The job's time was up.
    fix: >-
      Ask for more with `--time`. To need less, build fewer architectures, install ninja, and keep the build folder so that the next run resumes.
    with_hpcbuild: Ask for more with `--time`, or name fewer GPUs with `--arch`.
    yields_to: [stale-jit-lock]
    rules:
      - match: |
          due to time limit
          has exceeded its time limit
          (?:^state\W{1,3}|^\d{2,}[\s|]+(?:\S+[ |]+){0,5}) << timeout\b(?=\s*(?:[\n|(]|\d))
          job killed: walltime
          term_runlimit

  disk-full:
    symptom: >-
      `No space left on device`, or `Disk quota exceeded`.
    summary: A disk or quota is full, in bytes or files. It is usually `/tmp` or your home.
    fix: >-
      Find which with `df -h`, `df -i` and the site's quota command. Move `TMPDIR`, `PIP_CACHE_DIR`, `TORCH_EXTENSIONS_DIR` or the env to
      scratch.
    rules:
      - match: |
          no space left on device
          disk quota exceeded
          \[errno (?:28|122)\]
          \(os error (?:28|122)\)
          not enough space on the disk
          nospaceleft\w*
          设备上没有空间
          超出磁盘限额
          デバイスに空き領域がありません
          ディスク使用量制限を超過
          장치에 남은 공간이 없음
          не осталось свободного места
          Превышена дисковая квота
          kein speicherplatz mehr
          plattenplatz \(quota\) ist
          aucun espace disponible sur le
          bordement du quota d
          (?:queda|hay) espacio (?:libre )?en el dispositivo
          se ha excedido la cuota de disco
          spazio esaurito sul device
      - match: |
          fatbinary fatal\s*: could not write file
          error while writing generated

  no-network:
    symptom: >-
      `Could not resolve host`, `Failed to connect`, or pip's `Retrying`.
    summary: This machine cannot reach {host|the server}. Most compute nodes have no network.
    fix: >-
      On the login node, `git clone --recursive` and `pip download` what is needed. In the job, install with `--no-index --no-build-isolation`.
      If the site has a proxy, set `https_proxy`.
    with_hpcbuild: >-
      Fetch the build's download on the login node, and point the build at it with `--set` or `--patch FILE`. If the login node needs a
      proxy, set `network.proxy` in the site file.
    # A run that reached one of these had its sources, whatever the network did before.
    yields_to: [unknown-compute-capability, arch-unsupported-by-toolchain, torch-cuda-mismatch, libcuda-not-found,
      cuda-dev-files-missing, gcc-too-new, gcc-too-old, nvcc-gcc-header-bug, cxx-standard-too-old, out-of-memory]
    rules:
      - match: guessing wheel url
        then: |
          urlopen error (?:timed out|\[errno (?:-[23]|10[14]|11[013])\]|tunnel)
          remotedisconnected:
        unless: precompiled wheel not found
        summary: '`setup.py` itself tries to download a prebuilt wheel, and this machine cannot reach the server.'
        fix: >-
          Make it compile instead, with its variable that ends in `_FORCE_BUILD`, such as `export FLASH_ATTENTION_FORCE_BUILD=TRUE`.
          Or download the wheel that it names on the login node, and install that file.
        with_hpcbuild: >-
          Make it compile instead, with its variable that ends in `_FORCE_BUILD`, such as `--set FLASH_ATTENTION_FORCE_BUILD=TRUE`.
      - match: |
          could(?: not|n't) resolve (?:host(?:name)?|proxy):? '?(?P<host>[\w.-]*\w)?
          failed (?:to )?connect to (?P<host>[\w.-]+)(?: port|:\d)
          ssh: connect to host (?P<host>[\w.-]+) port
          unable to access '[^\n']{0,300}': (?:connection|operation|recv failure|proxy|received http code|connect tunnel|gnutls|empty reply|tcp connection|couldn't connect|openssl ssl_(?:read|connect)|encountered end)
          unable to (?:connect to|look up) (?P<host>[\w-]+\.[\w.-]*\w)
          condahttperror: http 000
          error sending request for url
          (?:connectionerror|maxretryerror|proxyerror|connecttimeout|readtimeouterror): ...httpsconnectionpool
          rpc failed; curl (?:7|18|28|56|92)
          无法访问 'http
      - match: &unreachable |
          network is unreachable
          temporary failure in name resolution
          name or service not known
          no route to host
          failed to establish a new connection
          after connection broken by '(?!ssl)
        then: |
          could not find a version that satisfies
          no matching distribution found
          could not install packages due to
          could not find suitable distribution
      - {match: *unreachable, level: report}
      - match: |
          (?:error|fatal)\w*: ... << (?:network is unreachable|temporary failure in name resolution|name or service not known)
          unable to resolve host address
          urlopen error (?:timed out|\[errno (?:-[23]|10[14]|11[013])\]|tunnel)
        unless: precompiled wheel not found

  module-not-found:
    symptom: >-
      `module(s) are unknown`, or `Unable to locate a modulefile`.
    summary: The module[[ {module}]] is misspelt, withdrawn, or hidden until another is loaded.
    fix: >-
      `module spider {module|NAME}` or `module avail` shows its name and what to load first. `module load ... || exit 1` stops the job
      there.
    yields_to: [out-of-memory, time-limit, disk-full, no-network, missing-submodules, slurm-invalid-account,
      slurm-invalid-partition, slurm-qos-limit, stale-jit-lock, ninja-version-edit]
    rules:
      - match: &module_failed |
          module\(s\) are unknown:?(?: '(?P<module><PATH>)')?
          but cannot be loaded as requested:?(?: '(?P<module><PATH>)')?
          unable to locate a modulefile for(?: '(?P<module><PATH>)')?
          cannot load module '(?P<module><PATH>)'
          cannot be loaded due to missing prereq
          depends on one of the module\(s\)
          lmod has detected the following error:\s*unable to (?:find|load module)
          lmod hat den folgenden fehler
          lmod a d.{1,3}tect.{1,3} l.{1,3}erreur
          lmod ha detectado el siguiente error
          lmod 检测到以下错误
      - {match: *module_failed, then: '@wrong-tools'}

  shell-not-initialized:
    symptom: >-
      `Run 'conda init'`, or `module: command not found`.
    summary: This shell lacks the `conda` or `module` function, so the job used the wrong tools.
    fix: Start the script with `#!/bin/bash -l`, and `source /path/to/conda/etc/profile.d/conda.sh` before `conda activate`.
    yields_to: [out-of-memory, time-limit, disk-full, no-network, missing-submodules]
    rules:
      - match: &not_initialized |
          shell has not been properly configured
          run '(?:conda|mamba) init' before
          shell not initialized
          is running as a subprocess and can't modify the parent shell
          (?:^|[\s:])(?:module|ml|conda|mamba|micromamba|source|activate): << (?:command )?not found
          (?:^|[\s:])(?:activate|conda\.sh): << no such file
          invalid choice: 'activate'
      - {match: *not_initialized, then: '@wrong-tools'}
      - match: '@missing-command'
        where: {file: module|ml|conda|mamba|micromamba}

  module-hides-env:
    own: true
    summary: The env needs modules that the stack unloads or replaces.
    fix: Choose another `--stack`, or add those modules to the stack in your `user.yaml`.

  cpu-mismatch:
    symptom: >-
      `Exec format error`.
    summary: The program is for another CPU architecture than this node's.
    fix: Use nodes like the login node (`scontrol show node NAME` gives `Arch`), or make an env and build on the other kind.
    rules:
      - match: |
          cannot execute binary file: exec format error
          \[errno 8\] exec format error

  noexec-folder:
    symptom: >-
      `failed to map segment from shared object`.
    summary: A temporary folder is mounted `noexec`.
    fix: Export `TMPDIR` as a folder on another file system. `findmnt -T FOLDER` shows the mount options.
    with_hpcbuild: Set `storage.node_local` in your `user.yaml` to another folder.
    rules:
      - match: |
          /tmp/<PATH>: failed to map segment from shared object

  slurm-invalid-account:
    symptom: >-
      `Invalid account`.
    summary: The account is missing, wrong, or not allowed on this partition.
    fix: >-
      `sacctmgr -nP show assoc user=$USER format=account,partition` lists yours. `#SBATCH` lines do not expand variables.
    rules:
      - match: |
          invalid account or account/partition
          job has invalid account
          account not permitted to use this partition
          \((?:invalidaccount|accountnotallowed)\)
          (?:sbatch|srun|salloc): error:[\s\S]{0,200}\b(?:specify|provide|supply|requires?|invalid|missing|no|unknown)\b[^\n]{0,30} << (?:account|project)
          (?:sbatch|srun|salloc): error:[\s\S]{0,200} << account (?:is required|not specified|must be)

  slurm-invalid-partition:
    symptom: >-
      `Invalid partition name`, or `Requested node configuration is not available`.
    summary: The partition[[ {partition}]] does not exist, or no node in it fits the request.
    fix: Take the names from `sinfo -o "%P %G %c %m %f"`, and try `sbatch --test-only`.
    rules:
      - match: |
          invalid partition specified: (?P<partition>\S+)
          invalid partition name specified
          requested (?:node|partition) configuration (?:is )?not available
          invalid generic resource \(gres\) specification
          invalid (?:feature|trackable resource \(tres\)) specification
          no partition specified or system default
          memory specification can not be satisfied
          more processors requested than permitted
          node count specification invalid
          group not permitted to use this partition
          \((?:partitionconfig|badconstraints|partitionnodelimit)\)

  slurm-busy:
    own: true
    summary: The queue's nodes are busy or out of service, or Slurm takes no more of your jobs for now.
    fix: >-
      Wait, or choose another `--partition`. hpcbuild submits the job when there is room; after `--detach`, the next `status` or `sync`
      does.

  slurm-qos-limit:
    symptom: >-
      `Job violates accounting/QOS policy`, `Invalid qos`, or `QOSMax...`.
    summary: The request breaks a limit[[ ({limit})]], or names a QOS that you lack.
    fix: Ask for less, or use another QOS or partition. `sacctmgr show qos format=name,maxwall,maxtrespu,maxsubmitpu` shows the limits.
    rules:
      - match: |
          job violates accounting/qos policy
          invalid qos specification
          job has invalid qos
          qos not permitted to use this partition
          requested time limit is invalid
          (?P<limit>qos(?:max|min|grp)\w+)
          (?P<limit>assoc(?:max|grp)\w+)
          \((?P<limit>partitiontimelimit|invalidqos|qosnotallowed)\)
