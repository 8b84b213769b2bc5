format: 1
description: Differentiable sorting and ranking
needs_torch: yes
time: 30m
check: torchsort.py
