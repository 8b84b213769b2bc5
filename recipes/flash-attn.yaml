format: 1
description: Fast, exact attention
wheel_indexes:
  - https://github.com/Dao-AILab/flash-attention/releases/download/v{version}/flash_attn-{version}+cu{any_cuda}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl
# Of 2.8.3 with CUDA 13.0: 15 compiles used at most 47 GB together, and 40 of its 73 files took 3 core-hours.
memory_per_compile: 3500M
cpu_time: 5h30m
time: 4h
