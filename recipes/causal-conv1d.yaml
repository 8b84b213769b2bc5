format: 1
description: Causal depthwise convolution
wheel_indexes:
  - https://github.com/Dao-AILab/causal-conv1d/releases/download/v{version}/causal_conv1d-{version}+cu{any_cuda}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl
