format: 1
description: Rasterization of Gaussian splats
needs_torch: yes
wheel_indexes: "https://docs.gsplat.studio/whl/pt{torch_digits}cu{cuda}"
unset_env: [BUILD_NO_CUDA]
switches: [WITH_SYMBOLS, LINE_INFO]
memory_per_compile: 4G
time: 2h
check: gsplat.py
