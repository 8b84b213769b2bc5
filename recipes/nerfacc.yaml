format: 1
description: Acceleration toolbox for NeRFs
needs_torch: yes
wheel_indexes: "https://nerfacc-bucket.s3.us-west-2.amazonaws.com/whl/torch-{torch}.0_cu{cuda}.html"
unset_env: [BUILD_NO_CUDA]
switches: [WITH_SYMBOLS]

edits:
  - file: nerfacc/cuda/csrc/include/utils_math.cuh
    find: float lerp(float a, float b, float t)
    replace: float lerp_scalar(float a, float b, float t)
    when: {torch: ">=2.12"}
    why: its unused lerp clashes with C++20's

time: 30m
check: nerfacc.py
