"""A packed scan runs nerfacc's own kernel; torch's cumsum says what it must give."""

import nerfacc.csrc  # Fails here if missing, where nerfacc itself would start compiling.
import torch

values = torch.arange(1.0, 13.0, device="cuda")
chunks = torch.tensor([[0, 5], [5, 7]], device="cuda")
sums = nerfacc.inclusive_sum(values, chunks)

assert torch.allclose(sums, torch.cat([values[:5].cumsum(0), values[5:].cumsum(0)])), f"wrong sums: {sums}"
print("inclusive_sum agrees with torch")
