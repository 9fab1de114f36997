"""Imports a PyTorch module, differentiates it with JAX, and teaches the importer an op."""

import jax
import numpy as np
import torch
from torch import nn

import semprog as sp
import semprog.numpy as snp

model = nn.Sequential(nn.Linear(4, 16), nn.GELU(), nn.Linear(16, 2)).eval()
batch = torch.export.Dim("batch", max=64)
program = sp.from_torch(model, (torch.randn(8, 4),), dynamic_shapes=[{0: batch}])
assert list(program.weights) == ["0.weight", "0.bias", "2.weight", "2.bias"]

fn, x = sp.lower(program), np.ones((3, 4), np.float32)
assert np.allclose(fn(x), model(torch.from_numpy(x)).detach(), atol=1e-6)
gradients = jax.grad(lambda weights: fn(x, **weights).sum())(fn.weights)

sp.register_torch_op(torch.ops.aten.softshrink, lambda node, x, by: x - snp.clip(x, -by, by))
shrink = sp.from_torch(nn.Softshrink(1.0), (torch.zeros(3),))
assert sp.evaluate(shrink, [-3, 0.5, 2]).tolist() == [-2, 0, 1]
print(program)
