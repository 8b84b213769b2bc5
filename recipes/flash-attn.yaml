format: 1
description: Fast, exact attention
wheel_indexes:
  - https://github.com/Dao-AILab/flash-attention/releases/download/v{version}/flash_attn-{version}+cu{any_cuda}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl
memory_per_compile: 8G
time: 4h
