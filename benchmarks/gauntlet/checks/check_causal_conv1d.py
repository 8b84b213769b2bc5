"""The fused convolution and its gradients must agree with the package's plain torch version.

Each pair of types and each layout is an instantiation of its own.
"""

import itertools

import torch
from causal_conv1d.causal_conv1d_interface import causal_conv1d_fn, causal_conv1d_ref

TYPES = [torch.float32, torch.float16, torch.bfloat16]


def result_and_gradients(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs, activation="silu")
    return [each.float().cpu() for each in (result, *torch.autograd.grad(result.square().sum(), inputs))]


torch.manual_seed(0)
for input_type, weight_type, channel_last in itertools.product(TYPES, TYPES, [False, True]):
    x = torch.randn(2, 128, 64).transpose(1, 2) if channel_last else torch.randn(2, 64, 128)
    inputs = [x.to(input_type), torch.randn(64, 4).to(weight_type), torch.randn(64).to(weight_type)]
    found = result_and_gradients(causal_conv1d_fn, *(each.cuda() for each in inputs))
    expected = result_and_gradients(causal_conv1d_ref, *(each.float() for each in inputs))
    tolerance = 1e-3 if input_type == weight_type == torch.float32 else 2e-2
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < tolerance * other.norm(), (input_type, weight_type, channel_last)
