format: 1
description: SDSC Expanse
sources:
  - https://github.com/sdsc-hpc-training-org/expanse-101 (commit 97210ca)
  - job scripts and Spack build scripts published for Expanse
verified: 2026-12, from public documentation and users' scripts; not run on the cluster

match:
  clusters: [expanse]
ssh:
  host: login.expanse.sdsc.edu
  two_factor: yes

# Slurm is a module too, so the purge takes it away.
stacks:
  # It names no CUDA, so the one that suits torch is taken from the other modules, or fetched.
  - name: gpu-0.17.3b
    modules:
      - purge
      - load slurm gpu/0.17.3b gcc/10.2.0
  - name: gpu-0.15.4
    modules:
      - purge
      - load slurm gpu/0.15.4 gcc/7.2.0 cuda/11.0.2

placement: auto

queues:
  gpu-shared:
    partition: gpu-shared
    gpus: [v100]
    gpu_request: [--gpus=1]
    cores: 10
    memory: 92G
    max_time: 48h
    charge: {per_hour: 1}
  shared:
    partition: shared
    cores: 32
    memory: 62G
    max_time: 48h
    charge: {per_hour: 1, cores: 1, memory: 2G}

storage:
  node_local: [/scratch/$USER/job_$SLURM_JOB_ID, /tmp]
