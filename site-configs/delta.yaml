format: 1
description: NCSA Delta, RHEL 9 with the Cray environment
sources:
  - https://github.com/ncsa/Delta_doc (May 2025)
  - https://docs.ncsa.illinois.edu/systems/delta/en/rh9/user_guide/prog_env.html
verified: 2026-12, from public documentation; not run on the cluster

match:
  hostnames: [dt-login*]
  clusters: [delta]
ssh:
  host: login.delta.ncsa.illinois.edu
  two_factor: yes

# The two balances are separate, and a project may hold only one.
accounts:
  cpu_pattern: "*-delta-cpu"
  gpu_pattern: "*-delta-gpu"

stacks:
  - name: rh9-cray
    since: 2025-12
    modules:
      - reset
      - load PrgEnv-gnu gcc-native/13.2 cudatoolkit/25.3_12.8
  - name: deltas11-2023-03
    since: 2023-03
    modules:
      - reset
      - load gcc/11.4.0 cuda/11.8.0

placement: auto

queues:
  # One GPU, 16 cores and 58 GiB are the most that still count as one GPU share.
  gpuA40x4:
    partition: gpuA40x4
    gpus: [a40]
    gpu_request: [--gpus-per-node=1]
    cores: 16
    memory: 58G
    max_time: 48h
    charge: {per_hour: 0.5, cores: 16, memory: 59604M}
  gpuA100x4:
    partition: gpuA100x4
    gpus: [a100]
    gpu_request: [--gpus-per-node=1]
    cores: 16
    memory: 58G
    max_time: 48h
    charge: {per_hour: 1, cores: 16, memory: 59604M}
  gpuH200x8:
    partition: gpuH200x8
    gpus: [h200]
    gpu_request: [--gpus-per-node=1]
    cores: 12
    memory: 58G
    max_time: 48h
    charge: {per_hour: 3}
  cpu:
    partition: cpu
    cores: 32
    memory: 96G
    max_time: 48h
    charge: {per_hour: 1, cores: 1, memory: 1907M}

storage:
  node_local: /tmp
