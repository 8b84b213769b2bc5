format: 1
description: Graph clustering and neighbour search
wheel_indexes: "https://data.pyg.org/whl/torch-{torch}.0+cu{cuda}.html"
