format: 1
description: PSC Bridges-2
sources:
  - a lab's digest of https://www.psc.edu/resources/bridges-2/user-guide
  - job scripts published by Bridges-2 users
verified: 2026-12, from users' notes; not run on the cluster

match:
  hostnames: ["*.bridges2.psc.edu"]
  clusters: [bridges2]
ssh:
  host: bridges2.psc.edu

stacks:
  - name: default
    modules:
      - load gcc cuda

placement: auto

# One partition holds three architectures, so each request names its model.
# Memory comes with the cores or the GPU.
omit: [mem]
queues:
  v100:
    partition: GPU-shared
    gpus: [v100]
    gpu_request: ["--gpus=v100-32:1"]
    cores: 5
    memory: 20G
    max_time: 48h
    charge: {per_hour: 1}
  l40s:
    partition: GPU-shared
    gpus: [l40s]
    gpu_request: ["--gpus=l40s-48:1"]
    cores: 5
    memory: 20G
    max_time: 48h
    charge: {per_hour: 1}
  h100:
    partition: GPU-shared
    gpus: [h100]
    gpu_request: ["--gpus=h100-80:1"]
    cores: 5
    memory: 20G
    max_time: 48h
    charge: {per_hour: 2}
  RM-shared:
    partition: RM-shared
    cores: 32
    memory: 62G
    max_time: 72h
    charge: {per_hour: 1, cores: 1}

storage:
  large: $PROJECT/hpcbuild  # Home holds only 25 GB.
  node_local: [$LOCAL, /tmp]
