"""Module factories that saved runs name."""

from torch import nn


def small_mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 3), nn.Tanh(), nn.Linear(3, outputs))
