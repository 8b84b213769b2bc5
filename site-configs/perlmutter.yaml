format: 1
description: NERSC Perlmutter
sources:
  - https://docs.nersc.gov/jobs/policy/
  - https://docs.nersc.gov/filesystems/global-common/
  - https://docs.nersc.gov/jobs/workflow/workflow-queue/
  - job scripts published by Perlmutter users (2026)
verified: 2026-12, from public documentation; not run on the cluster

match:
  clusters: [perlmutter]
ssh:
  host: perlmutter.nersc.gov
  two_factor: yes
accounts:
  gpu_pattern: "*_g"

stacks:
  - name: gnu
    modules:
      - load gpu PrgEnv-gnu cudatoolkit craype-accel-nvidia80

placement: auto

# Jobs are routed by QOS and constraint. Memory is converted to cores, so asking for it breaks the core count.
omit: [partition, mem]
queues:
  gpu-shared:
    qos: shared
    constraint: gpu
    gpus: [a100]
    gpu_request: [--gpus-per-task=1]
    cores: 32
    fixed_cores: yes
    memory: 51G
  cpu-shared:
    qos: shared
    constraint: cpu
    cores: 32
    memory: 51G

# /global/common/software, where envs belong, is read-only in jobs.
install_on: login
poll_interval: 2m

scheduling:
  method: scrontab
  options: [--qos=cron, --constraint=cron]
  timezone: UTC
