format: 1
description: CUDA's driver API and run-time compilation from Python
needs_torch: no
requires: [numpy]
headers: [curand.h, cudaProfiler.h]
libraries: [curand]

# It runs nvcc whenever it meets a new kernel, for whichever GPU it is on.
architectures:
  compiled: no
compiles_at_run_time: yes
imports_without_gpu: no

memory_per_compile: 1G
time: 30m
check: pycuda.py
