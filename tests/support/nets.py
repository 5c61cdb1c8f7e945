"""Module factories that saved runs name."""

from torch import nn


def small_mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 3), nn.Tanh(), nn.Linear(3, outputs))


def with_buffers(inputs, outputs):
    return nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs))


def partly_frozen(inputs, outputs):
    frozen = nn.Linear(inputs, 3).requires_grad_(False)
    return nn.Sequential(frozen, nn.Tanh(), nn.Linear(3, outputs, bias=False))
