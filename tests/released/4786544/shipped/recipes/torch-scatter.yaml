format: 1
description: Scatter and segment operations
wheel_indexes: "https://data.pyg.org/whl/torch-{torch}.0+cu{cuda}.html"
