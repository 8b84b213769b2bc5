format: 1
description: Princeton Della
sources:
  - https://researchcomputing.princeton.edu/systems/della
  - https://github.com/PrincetonUniversity/gpu_programming_intro (February 2026)
verified: 2026-12, from public documentation; not run on the cluster

match:
  hostnames: [della*]
  clusters: [della]
ssh:
  host: della.princeton.edu
  two_factor: yes

stacks:
  - {name: cuda-13.0, modules: [purge, load cudatoolkit/13.0]}
  - {name: cuda-12.8, modules: [purge, load cudatoolkit/12.8]}
  - {name: cuda-11.8, modules: [purge, load cudatoolkit/11.8]}

placement: auto

# The site routes by GRES and time, and rejects --partition=gpu.
omit: [partition]
queues:
  a100:
    constraint: gpu80
    gpus: [a100]
    gpu_request: ["--gres=gpu:1"]
    cores: 12
    memory: 48G
    max_time: 6d
  cpu:
    cores: 16
    memory: 60G
    max_time: 6d

network:
  compute_nodes: allow-list
