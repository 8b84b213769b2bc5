format: 1
description: Digital Research Alliance of Canada, Narval
sources:
  - https://docs.alliancecan.ca/wiki/Narval (May 2026)
  - https://docs.alliancecan.ca/wiki/Using_GPUs_with_Slurm (May 2026)
verified: 2026-12, from public documentation; not run on the cluster

match:
  hostnames: [narval*]
  clusters: [narval]
ssh:
  host: narval.alliancecan.ca
  two_factor: yes

stacks:
  - name: cuda-12.6
    since: "2023"
    modules:
      - load StdEnv/2023 gcc/12.3 cuda/12.6
  - name: cuda-12.2
    since: "2023"
    modules:
      - load StdEnv/2023 gcc/12.3 cuda/12.2

placement: auto

omit: [partition]
queues:
  # Without the model, a job may be refused or land on a MIG slice.
  a100:
    gpus: [a100]
    gpu_request: ["--gpus-per-node=a100:1"]
    cores: 12
    memory: 64G
    max_time: 7d
  cpu:
    cores: 16
    memory: 60G
    max_time: 7d

poll_interval: 2m
storage:
  node_local: $SLURM_TMPDIR
network:
  compute_nodes: none
# There is no crontab; whether scrontab is enabled shows when it is tried.
scheduling:
  method: scrontab
