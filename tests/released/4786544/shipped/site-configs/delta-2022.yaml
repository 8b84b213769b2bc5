format: 1
extends: delta
description: NCSA Delta, the 2022-03 Spack stack with CUDA 11.6.1
sources:
  - https://github.com/ncsa/Delta_doc (commit f06e493, and May 2025)
  - build files published by Delta users
verified: 2026-12, from public documentation; the stack may have been withdrawn

# Chosen before `delta` only while its toolkit exists.
match:
  path: /sw/spack/delta-2022-03/apps/cuda/11.6.1-gcc-11.2.0-vglutoe

stacks:
  - name: delta-2022-03
    since: 2022-03
    modules:
      - reset
      - load modtree/gpu
      - load gcc/11.2.0 cuda/11.6.1

queues:
  gpuH200x8: null
