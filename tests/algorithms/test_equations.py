"""Updates against the papers' equations, written out member by member in float64."""

import numpy as np
import pytest
import torch

from neuroevo.algorithms import PGPE, OpenES
from support.helpers import key

START = torch.tensor([0.5, -1.0, 2.0])


def generation(algorithm, index):
    """Tells random fitness. Gives the population and its centered ranks."""
    population = algorithm.ask().double().numpy()
    fitness = key(index).normal(len(population))
    algorithm.tell(fitness)
    return population, fitness.argsort().argsort().numpy() / (len(population) - 1) - 0.5


def test_openes_follows_salimans_and_adamw():
    es = OpenES(START, population=8, sigma=0.2, learning_rate=0.05, weight_decay=0.1)
    center = START.double().requires_grad_()
    adam = torch.optim.AdamW([center], lr=0.05, weight_decay=0.1, maximize=True)
    for index in range(5):
        population, ranks = generation(es, index)
        noise = (population - center.detach().numpy()) / 0.2
        np.testing.assert_allclose(noise[:4], -noise[4:], atol=1e-4)
        center.grad = torch.tensor(sum(rank * each for rank, each in zip(ranks, noise, strict=True)) / (8 * 0.2))
        adam.step()
        np.testing.assert_allclose(es.center, center.detach(), atol=1e-5)


def test_pgpe_follows_sehnke_and_clipup():
    pgpe = PGPE(START, population=8, sigma=0.2, learning_rate=0.1, max_speed=0.15, sigma_learning_rate=1.5)
    center, sigma, velocity, capped = START.double().numpy(), np.full(3, 0.2), np.zeros(3), 0
    for index in range(8):
        population, ranks = generation(pgpe, index)
        pairs = [(population[i] - center, ranks[i], ranks[i + 4]) for i in range(4)]
        gradient = np.mean([step * (plus - minus) / 2 for step, plus, minus in pairs], 0)
        change = 1.5 * np.mean([(step**2 - sigma**2) / sigma * (plus + minus) / 2 for step, plus, minus in pairs], 0)
        velocity = 0.9 * velocity + 0.1 * gradient / np.linalg.norm(gradient)
        velocity *= min(1, 0.15 / np.linalg.norm(velocity))
        capped += (abs(change) > 0.2 * sigma).sum()
        center, sigma = center + velocity, sigma + change.clip(-0.2 * sigma, 0.2 * sigma)
        np.testing.assert_allclose([pgpe.center, pgpe.sigma], [center, sigma], atol=1e-5)
    assert 0 < capped < 24


def test_pgpe_with_adam_narrows_the_sigma_that_matters():
    pgpe = PGPE(torch.ones(2), population=64, optimizer="adam")
    for _ in range(200):
        pgpe.tell(-pgpe.ask()[:, 0].square())
    assert float(pgpe.center[0]) == pytest.approx(0, abs=0.05) and pgpe.sigma[0] < pgpe.sigma[1] / 2
