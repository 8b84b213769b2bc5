"""Train a small hash-grid network, and see that it learns from its input."""

import re

import tinycudann as tcnn
import torch

major, minor = torch.cuda.get_device_capability()
# The extension's name has held its architecture only since 1.6.
extension = getattr(getattr(tcnn.modules, "_C", None), "__name__", "")
named = re.search(r"\d+", extension)
loaded = int(named[0]) if named else 10 * major + minor
print(f"loaded {extension or 'the extension'} on an sm_{major}{minor} GPU")

encoding = {
    "otype": "HashGrid",
    "n_levels": 8,
    "n_features_per_level": 2,
    "log2_hashmap_size": 15,
    "base_resolution": 16,
    "per_level_scale": 1.5,
}
network = {
    "otype": "FullyFusedMLP" if loaded > 70 else "CutlassMLP",
    "activation": "ReLU",
    "output_activation": "None",
    "n_neurons": 64,
    "n_hidden_layers": 2,
}
torch.manual_seed(0)
model = tcnn.NetworkWithInputEncoding(3, 3, encoding, network)
points = torch.rand(1024, 3, device="cuda")
target = 0.5 + 0.5 * torch.sin(6 * points)

optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, eps=1e-15)
losses = []
for _ in range(60):
    optimizer.zero_grad()
    output = model(points)
    assert output.shape == target.shape, f"the output has shape {tuple(output.shape)}"
    loss = (output.float() - target).square().mean()
    loss.backward()
    assert model.params.grad.isfinite().all(), "the gradient is not finite"
    optimizer.step()
    losses.append(loss.item())

# A model that ignores its input can learn the mean, and so gets as far as the variance.
variance = target.var(dim=0).mean().item()
print(f"loss {losses[0]:.4f} -> {losses[-1]:.4f}; the target's variance is {variance:.4f}")
assert losses[-1] < 0.25 * variance, "the model did not learn from its input"
