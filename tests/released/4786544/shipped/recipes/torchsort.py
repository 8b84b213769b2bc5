"""The CUDA kernels must rank as the CPU code does, forward and backward."""

import torch
import torchsort

torch.manual_seed(0)
values = torch.randn(8, 16)
results = []
for device in ("cpu", "cuda"):
    x = values.clone().to(device).requires_grad_()
    ranks = torchsort.soft_rank(x, regularization_strength=0.5)
    ranks.square().sum().backward()
    results.append((ranks.detach().cpu(), x.grad.cpu()))

for on_cpu, on_gpu in zip(*results):
    assert torch.allclose(on_cpu, on_gpu, atol=1e-3, rtol=1e-3), "the GPU's result differs from the CPU's"
print("soft_rank agrees with the CPU")
