"""However a module is batched, each member gets what the module gives with its own weights."""

import pytest
import torch
from torch import nn

from neuroevo.controllers.module_runner import ModuleRunner


class Residual(nn.Module):
    """Uses one layer twice, with a frozen one and one that has no bias."""

    def __init__(self):
        super().__init__()
        self.shared = nn.Linear(4, 4)
        self.again = self.shared
        self.frozen = nn.Linear(4, 40).requires_grad_(False)
        self.last = nn.Linear(40, 2, bias=False)

    def forward(self, x):
        hidden = self.shared(x).relu_()
        return self.last(torch.tanh(self.frozen(hidden + self.again(hidden))))


class PerLimb(nn.Module):
    def __init__(self):
        super().__init__()
        self.limb = nn.Linear(2, 1)

    def forward(self, x):
        return self.limb(x.view(-1, 2, 2))


class LimbsFirst(PerLimb):
    def forward(self, x):
        return self.limb(x.view(-1, 2, 2).transpose(0, 1)).transpose(0, 1)


class ReadsWeights(PerLimb):
    def forward(self, x):
        return x[:, :2] * self.limb.weight


class Centered(PerLimb):
    def forward(self, x):
        return super().forward(x - x.mean(0))


@pytest.mark.parametrize(
    ("module", "in_one_call"),
    [
        (nn.Linear(4, 2), True),
        (nn.Sequential(nn.Linear(4, 32), nn.ELU(), nn.Dropout(), nn.Linear(32, 2)), True),
        (Residual(), True),
        (PerLimb(), True),
        (LimbsFirst(), False),
        (ReadsWeights(), False),
        (Centered(), False),
        (nn.Sequential(nn.Linear(4, 2), nn.LayerNorm(2)), False),
    ],
)
@pytest.mark.slow
def test_each_member_acts_by_its_own_weights(module, in_one_call):
    network = ModuleRunner(module.eval(), (4,), 2, normalize=False)
    generator = torch.Generator().manual_seed(0)
    genomes = torch.randn(5, len(network.genome()), generator=generator)
    inputs = torch.randn(5, 3, 4, generator=generator)
    with torch.no_grad():
        outputs = network.batched_forward(genomes)(inputs)
    assert network._takes_member_layers == in_one_call
    for genome, own_inputs, own_outputs in zip(genomes, inputs, outputs, strict=True):
        expected = network.with_genome(genome.numpy()).run(own_inputs)
        torch.testing.assert_close(own_outputs, expected, atol=1e-4, rtol=1e-4)
