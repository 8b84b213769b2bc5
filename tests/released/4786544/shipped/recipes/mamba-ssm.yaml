format: 1
description: The Mamba state space model
wheel_indexes:
  - https://github.com/state-spaces/mamba/releases/download/v{version}/mamba_ssm-{version}+cu{cuda_major}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl
