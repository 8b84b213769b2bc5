format: 1
description: CINECA Leonardo Booster
sources:
  - https://github.com/ENCCS/vasp-best-practices
  - https://github.com/ECP-WarpX/WarpX (its Leonardo profile)
  - https://github.com/computationalrelativity/batchtools (its Leonardo environment)
  - notes published by Leonardo users (April 2026)
verified: 2026-12, from users' notes; not run on the cluster

match:
  hostnames: ["*.leonardo.local"]
  clusters: [leonardo]
# The login certificate lives in ssh-agent and lasts 12 hours.
ssh:
  host: login.leonardo.cineca.it
  two_factor: yes

stacks:
  - name: cuda-12.3
    modules:
      - load profile/base
      - load gcc/12.2.0 cuda/12.3
  - name: cuda-11.8
    modules:
      - load profile/base
      - load gcc/11.3.0 cuda/11.8

queues:
  boost_usr_prod:
    partition: boost_usr_prod
    gpus: [a100]
    gpu_request: ["--gres=gpu:1"]
    cores: 8
    memory: 64G
    max_time: 24h
    charge: {per_hour: 8, cores: 8}
  lrd_all_serial:
    partition: lrd_all_serial
    cores: 4
    memory: 28G
    max_time: 4h
    charge: {per_hour: 0}

network:
  compute_nodes: none
