"""A Llama layer in PyTorch, and what torch-mlir makes of it.

The files inputs/decoder_*.mlir are torch-mlir's output, with each weight renamed after its
parameter and its data left out. With torch-mlir installed, running this file writes them anew.
"""

import re
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

INPUTS = Path(__file__).with_name("inputs")
# The batch, and the tokens unless they are dynamic.
FORMS = {"eager": (2, 12), "sdpa": (1, None)}


class Norm(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(size) + 0.5)

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


class Layer(nn.Module):
    def __init__(self, form, size=64, heads=4, kv_heads=2, hidden=96):
        super().__init__()
        self.form, self.head_size, self.group = form, size // heads, heads // kv_heads
        self.attention_norm, self.mlp_norm = Norm(size), Norm(size)
        self.q, self.k, self.v = (nn.Linear(size, size // n) for n in (1, self.group, self.group))
        self.o = nn.Linear(size, size, bias=False)
        self.gate, self.up = (nn.Linear(size, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, size, bias=False)

    def attend(self, q, k, v):
        if self.form == "sdpa":
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        k, v = (x[:, :, None].expand(-1, -1, self.group, -1, -1).flatten(1, 2) for x in (k, v))
        scores = q @ k.transpose(2, 3) / self.head_size**0.5
        future = torch.ones(scores.shape[2:], dtype=torch.bool).triu(1)
        return scores.masked_fill(future, -torch.inf).softmax(-1) @ v

    def forward(self, x, cos, sin):
        def rotate(x):
            half = self.head_size // 2
            return x * cos + torch.cat((-x[..., half:], x[..., :half]), -1) * sin

        normed = self.attention_norm(x)
        q, k, v = (
            linear(normed).unflatten(2, (-1, self.head_size)).transpose(1, 2)
            for linear in (self.q, self.k, self.v)
        )
        x = x + self.o(self.attend(rotate(q), rotate(k), v).transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))

    def make_inputs(self, batch, tokens):
        frequencies = 1e4 ** -(torch.arange(0, self.head_size, 2) / self.head_size)
        angles = torch.outer(torch.arange(tokens), frequencies).repeat(1, 2)
        return torch.randn(batch, tokens, self.o.in_features), angles.cos(), angles.sin()


def _blobs(layer):
    return {
        name: "0x04000000" + tensor.numpy().tobytes().hex().upper()
        for name, tensor in layer.state_dict().items()
    }


def with_weights(code, layer):
    blobs = ", ".join(f'{name}: "{blob}"' for name, blob in _blobs(layer).items())
    return f"{code}{{-# dialect_resources: {{builtin: {{{blobs}}}}} #-}}"


def load(layer):
    """The MLIR of a layer of the default sizes."""
    return with_weights((INPUTS / f"decoder_{layer.form}.mlir").read_text(), layer)


def export(layer, batch, tokens):
    from torch_mlir import fx

    size = torch.export.Dim("tokens", max=4096)
    module = fx.export_and_import(
        layer,
        *layer.make_inputs(batch, tokens or 12),
        output_type="linalg-on-tensors",
        dynamic_shapes=None if tokens else ({1: size}, {0: size}, {0: size}),
    )
    code, _, resources = str(module).partition("\n{-#")
    names = {blob: name for name, blob in _blobs(layer).items()}
    for key, blob in re.findall(r'([\w.]+): "(\w+)"', resources):
        code = code.replace(f"<{key}>", f"<{names[blob]}>")
    return code


if __name__ == "__main__":
    for form, shape in FORMS.items():
        (INPUTS / f"decoder_{form}.mlir").write_text(export(Layer(form), *shape))
