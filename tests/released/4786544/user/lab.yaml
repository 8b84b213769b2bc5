format: 1
site: local
packages:
  - what: git+file://@ROOT@/tinykernel
    ref: stable
    arch: [a40]
    gpu_check: no
    cmake: no
    fetch_toolchains: no
    envs: [./lab]
