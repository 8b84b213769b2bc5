format: 1
description: NCSA DeltaAI (GH200, aarch64)
sources:
  - job scripts and lab guides published by DeltaAI users (2026)
verified: 2026-12, from users' notes; not run on the cluster

match:
  hostnames: [gh-login*]
ssh:
  host: dtai-login.delta.ncsa.illinois.edu
  two_factor: yes
accounts:
  gpu_pattern: "*-dtai-gh"

# The gcc/14.2.0 module is too new for CUDA 12.6, so the default compiler stays.
stacks:
  - name: cuda-12.6
    modules:
      - load cuda/12.6.1

queues:
  # Twice the price, but it starts in minutes where ghx4 can take days.
  ghx4-interactive:
    partition: ghx4-interactive
    gpus: [gh200]
    gpu_request: [--gpus-per-node=1]
    cores: 32
    memory: 100G
    max_time: 2h
    max_submitted: 1
    charge: {per_hour: 2}
  ghx4:
    partition: ghx4
    gpus: [gh200]
    gpu_request: [--gpus-per-node=1]
    cores: 32
    memory: 100G
    max_time: 48h
    charge: {per_hour: 1}
