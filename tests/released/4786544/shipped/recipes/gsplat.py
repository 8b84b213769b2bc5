"""Render one red Gaussian in front of the camera, and differentiate the picture."""

import gsplat.csrc  # Fails here if missing, where gsplat itself would start compiling.
import torch


def on_gpu(values):
    return torch.tensor(values, dtype=torch.float32, device="cuda")


colors = on_gpu([[1, 0, 0]]).requires_grad_()
picture, _, _ = gsplat.rasterization(
    means=on_gpu([[0, 0, 2]]),
    quats=on_gpu([[1, 0, 0, 0]]),
    scales=on_gpu([[0.2, 0.2, 0.2]]),
    opacities=on_gpu([0.9]),
    colors=colors,
    viewmats=torch.eye(4, device="cuda")[None],
    Ks=on_gpu([[[32, 0, 16], [0, 32, 16], [0, 0, 1]]]),
    width=32,
    height=32,
)
picture.sum().backward()

assert picture[0, 16, 16, 0] > 0.5 and picture[0, 0, 0, 0] < 0.01, "the Gaussian is not where it belongs"
assert colors.grad.min() > 0, "the colour got no gradient"
print("rendered a Gaussian, forward and backward")
