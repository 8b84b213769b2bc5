format: 1
description: NVIDIA's tiny CUDA neural networks, with the torch bindings
distribution: tinycudann

source:
  git: https://github.com/NVlabs/tiny-cuda-nn
  subdirectory: bindings/torch
  revisions:
    - ref: 3daa6e5b8b8e0fa17971a1a20acfbb3754494b38
      when: {cuda: ">=12"}
      why: master of November 2026, reported to build with CUDA 12 and torch 2.5 to 2.14
    - ref: b3473c81396fe927293bdfd5a6be32df8769927c
      when: {cuda: ">=11,<12"}
      why: the 1.7 commit that nerfstudio builds with CUDA 11
    - ref: v1.6
      why: the last release that needs no C++17

needs_torch: yes
libraries: [nvrtc]

switches: [TCNN_HALF_PRECISION]

# setup.py builds architectures one after another, and lets the lowest decide the precision of all.
# In separate trees they build at once, and each decides for itself, unless TCNN_HALF_PRECISION overrides it.
architectures:
  separate_trees: yes
  # Past these limits setup.py silently builds another architecture.
  limits:
    - {highest: 120}
    - {highest: 90, when: {setup_lacks: return 120}}
    - {highest: 90, when: {cuda: <12.8}}
    - {highest: 86, when: {cuda: <11.8}}

cmake:
  build_type: RelWithDebInfo
  options: [-DCMAKE_POLICY_VERSION_MINIMUM=3.5]
  # The benchmarks link cuBLAS, and cmake links every CUDA program with the static runtime.
  libraries: [cublas, cudadevrt, cudart_static]
  keep:
    lib: [build/*.a, build/dependencies/fmt/*.a]
    bin: [build/mlp_learning_an_image, build/bench_*_ours]
    include:
      - include/*
      - dependencies/fmt/include/*
      - dependencies/json
      - dependencies/pcg32
    share: [data]

memory_per_compile: 4G
time: 1h
check: tiny-cuda-nn.py
imports_without_gpu: no
