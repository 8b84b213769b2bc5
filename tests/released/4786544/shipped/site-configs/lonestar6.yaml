format: 1
description: TACC Lonestar6
sources:
  - https://github.com/TACC/TACC-Docs (August 2026)
  - job scripts published by TACC users
verified: 2026-12, from public documentation; not run on the cluster

match:
  hostnames: ["*.ls6.tacc.utexas.edu"]
  clusters: [ls6]
ssh:
  host: ls6.tacc.utexas.edu
  two_factor: yes

stacks:
  # CUDA 11.4 cannot build for the H100s.
  - name: cuda-12.2
    modules:
      - reset
      - load gcc/11.2.0 cuda/12.2
  - name: cuda-11.4
    modules:
      - reset
      - load gcc/11.2.0 cuda/11.4

# Whole nodes: the partition alone asks for GPUs, and these options get a job rejected.
omit: [mem, gres, gpus-per-task, export]
queues:
  gpu-a100-dev:
    partition: gpu-a100-dev
    gpus: [a100]
    cores: 32
    memory: 128G
    max_time: 2h
    max_submitted: 3
    charge: {per_hour: 3, minimum: 15m}
  gpu-a100:
    partition: gpu-a100
    gpus: [a100]
    cores: 32
    memory: 128G
    max_time: 48h
    charge: {per_hour: 3, minimum: 15m}
  gpu-h100:
    partition: gpu-h100
    gpus: [h100]
    cores: 32
    memory: 128G
    max_time: 48h
    charge: {per_hour: 6, minimum: 15m}
  development:
    partition: development
    cores: 32
    memory: 128G
    max_time: 2h
    max_submitted: 3
    charge: {per_hour: 1, minimum: 15m}

jobs_can_submit: no
poll_interval: 3m
storage:
  large: $WORK/hpcbuild  # Home holds only 10 GB.
  node_local: /tmp
scheduling:
  method: crontab
