format: 1
description: Sparse matrices with autograd
wheel_indexes: "https://data.pyg.org/whl/torch-{torch}.0+cu{cuda}.html"
# It imports this, and does not declare it.
requires: [torch-scatter]
