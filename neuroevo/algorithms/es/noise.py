"""What a member of an evolution strategy holds: a whole genome, or low-rank factors."""

from typing import NamedTuple, Self

import numpy as np

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.network import LayerFactors, Network
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch


def _sources(layers: list[LayerFactors], rank: int) -> np.ndarray:
    """The gene whose deviation each factor takes. A left factor takes none, which is -1."""
    sources = []
    for layer in layers:
        first_weights = layer.genes + np.arange(layer.outputs)  # one into each neuron
        biases = first_weights + layer.inputs * layer.outputs
        sources += [np.full(rank * layer.inputs, -1), np.tile(first_weights, rank), biases]
    return np.concatenate(sources).astype(np.int32)


class NoiseShape(NamedTuple):
    """As cuda/es/sample.cu and cuda/es/noise_sums.cu read it."""

    rank: int  # 0 for whole genomes
    layers: Tensor  # int64 [layers, 6]; see LayerFactors
    widths: list[int]  # each layer's inputs and outputs in turn
    sources: Tensor | None

    @classmethod
    def whole(cls, genes: int, device: "torch.device") -> Self:
        only_biases = LayerFactors(inputs=0, outputs=genes, genes=0, left=0, right=0, biases=0)
        return cls(0, upload(np.array([only_biases], np.int64), device), [0, genes], None)

    @classmethod
    def of(cls, controller: Controller, device: "torch.device") -> Self:
        if not (isinstance(controller, Network) and controller.noise_rank):
            return cls.whole(controller.genes, device)
        layers = controller.factor_layout
        return cls(
            controller.noise_rank,
            upload(np.array(layers, np.int64), device),
            [width for layer in layers for width in (layer.inputs, layer.outputs)],
            upload(_sources(layers, controller.noise_rank), device),
        )
