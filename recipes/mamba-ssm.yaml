format: 1
description: The Mamba state space model
wheel_indexes:
  - https://github.com/state-spaces/mamba/releases/download/v{version}/mamba_ssm-{version}+cu{any_cuda}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl
