"""Updates against the papers' equations, written out member by member in float64."""

import numpy as np
import pytest
import torch

from neuroevo.algorithms import ARS, CMAES, PGPE, SNES, XNES, OpenES, SepCMAES
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.lazy import find
from support.helpers import VECTOR_SEARCHES, key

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
        center.grad = torch.tensor(
            sum(rank * each for rank, each in zip(ranks, noise, strict=True)) / (8 * 0.2)
        )
        adam.step()
        np.testing.assert_allclose(es.center, center.detach(), atol=1e-5)


def test_pgpe_follows_sehnke_and_clipup():
    pgpe = PGPE(
        START, population=8, sigma=0.2, learning_rate=0.1, max_speed=0.15, sigma_learning_rate=1.5
    )
    center = START.double().numpy()
    sigma = np.full(3, 0.2)
    velocity = np.zeros(3)
    capped = 0
    for index in range(8):
        population, ranks = generation(pgpe, index)
        pairs = [(population[i] - center, ranks[i], ranks[i + 4]) for i in range(4)]
        gradient = np.mean([step * (plus - minus) / 2 for step, plus, minus in pairs], 0)
        change = 1.5 * np.mean(
            [(step**2 - sigma**2) / sigma * (plus + minus) / 2 for step, plus, minus in pairs], 0
        )
        velocity = 0.9 * velocity + 0.1 * gradient / np.linalg.norm(gradient)
        velocity *= min(1, 0.15 / np.linalg.norm(velocity))
        capped += (abs(change) > 0.2 * sigma).sum()
        center = center + velocity
        sigma = sigma + change.clip(-0.2 * sigma, 0.2 * sigma)
        np.testing.assert_allclose([pgpe.center, pgpe.sigma], [center, sigma], atol=1e-5)
    assert 0 < capped < 24


def test_pgpe_with_adam_narrows_the_sigma_that_matters():
    pgpe = PGPE(torch.ones(2), population=64, optimizer="adam")
    for _ in range(200):
        pgpe.tell(-pgpe.ask()[:, 0].square())
    assert float(pgpe.center[0]) == pytest.approx(0, abs=0.05) and pgpe.sigma[0] < pgpe.sigma[1] / 2


def told(algorithm, index):
    """Tells random fitness. Gives the population, best first, and the fitness as it was told."""
    population = algorithm.ask().double().numpy()
    fitness = key(index).normal(algorithm.settings.population)
    algorithm.tell(fitness)
    return population[(-fitness).argsort()], fitness.double().numpy()


def utilities(size):
    weights = np.maximum(0, np.log(size / 2 + 1) - np.log(np.arange(1, size + 1)))
    return weights / weights.sum() - 1 / size


def test_ars_follows_mania():
    ars = ARS(START, population=8, sigma=0.2, learning_rate=0.1, top_share=0.5)
    directions = (ars.ask()[:4] - START).numpy() / 0.2
    plus, minus = told(ars, 0)[1].reshape(2, 4)
    top = sorted(range(4), key=lambda k: -max(plus[k], minus[k]))[:2]
    step = (
        0.1
        / (2 * np.std([*plus[top], *minus[top]]))
        * sum((plus[k] - minus[k]) * directions[k] for k in top)
    )
    np.testing.assert_allclose(ars.center, START.numpy() + step, atol=1e-5)


def test_snes_follows_wierstra():
    snes = SNES(START, population=8, sigma=0.2)
    center = START.double().numpy()
    sigma = np.full(3, 0.2)
    for index in range(5):
        noise = (told(snes, index)[0] - center) / sigma
        center = center + sigma * (utilities(8) @ noise)
        sigma = sigma * np.exp(
            (3 + np.log(3)) / (5 * np.sqrt(3)) / 2 * (utilities(8) @ (noise**2 - 1))
        )
        np.testing.assert_allclose([snes.center, snes.sigma], [center, sigma], atol=1e-5)


def test_xnes_follows_glasmachers():
    xnes = XNES(START, population=8, sigma=0.2)
    center = START.double().numpy()
    sigma = 0.2
    shape = np.eye(3)
    rate = 0.6 * (3 + np.log(3)) / (3 * np.sqrt(3))
    for index in range(5):
        noise = np.linalg.solve(sigma * shape, (told(xnes, index)[0] - center).T).T
        moment = sum(
            u * (np.outer(z, z) - np.eye(3)) for u, z in zip(utilities(8), noise, strict=True)
        )
        values, vectors = np.linalg.eigh(moment - np.trace(moment) / 3 * np.eye(3))
        center = center + sigma * shape @ (utilities(8) @ noise)
        sigma = sigma * np.exp(rate / 2 * np.trace(moment) / 3)
        shape = shape @ (vectors * np.exp(rate / 2 * values)) @ vectors.T
        np.testing.assert_allclose([xnes.center, *xnes.factor], [center, *sigma * shape], atol=1e-5)


@pytest.mark.parametrize("kind", [CMAES, SepCMAES])
def test_cmaes_follows_hansen(kind):
    cma = kind(START, population=8, sigma=0.2)
    n = 3
    mean = START.double().numpy()
    sigma = 0.2
    cov = np.eye(3)
    p_sigma = np.zeros(3)
    p_c = np.zeros(3)

    w = np.log(4.5) - np.log([1, 2, 3, 4])
    w = w / w.sum()
    mu = 1 / (w**2).sum()
    cs = (mu + 2) / (n + mu + 5)
    cc = (4 + mu / n) / (n + 4 + 2 * mu / n)
    chi = 3**0.5 * (1 - 1 / 12 + 1 / 189)
    faster = 5 / 3 if kind is SepCMAES else 1
    c1 = faster * 2 / (4.3**2 + mu)
    cmu = faster * 2 * (mu - 2 + 1 / mu) / (25 + mu)
    for index in range(6):
        y = (told(cma, index)[0][:4] - mean) / sigma
        values, vectors = np.linalg.eigh(cov)
        mean = mean + sigma * w @ y
        p_sigma = (1 - cs) * p_sigma + (cs * (2 - cs) * mu) ** 0.5 * (
            vectors / values**0.5
        ) @ vectors.T @ (w @ y)
        h = np.linalg.norm(p_sigma) / (1 - (1 - cs) ** (2 * (index + 1))) ** 0.5 < 1.9 * chi
        p_c = (1 - cc) * p_c + h * (cc * (2 - cc) * mu) ** 0.5 * w @ y
        cov = (
            (1 + c1 * (1 - h) * cc * (2 - cc) - c1 - cmu) * cov
            + c1 * np.outer(p_c, p_c)
            + cmu * (y.T * w) @ y
        )
        cov = np.diag(np.diag(cov)) if kind is SepCMAES else cov
        sigma *= np.exp(cs / (1 + cs) * (np.linalg.norm(p_sigma) / chi - 1))
        np.testing.assert_allclose([*cma.center, cma.sigma], [*mean, sigma], atol=1e-5)
        np.testing.assert_allclose(
            cma.covariance, np.diag(cov) if kind is SepCMAES else cov, atol=1e-4
        )


PROBLEMS = {
    "sphere": lambda x: (x - 1).square().sum(1),
    "ellipsoid": lambda x: ((x - 1).square() * torch.logspace(0, 3, 4)).sum(1),
    "rosenbrock": lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1),
}
# What each must reach from the origin, where the problems are at 4, 1111 and 3.
REACHED = {
    "pgpe": (0.01, 1, 1),
    "openes": (0.01, 1, 1),
    "ars": (0.01, 1, 1),
    "ga": (1e-3, 0.01, 1),
    "snes": (1e-9, 1e-9, 1),
    "sep-cmaes": (1e-9, 1e-9, 0.1),
    "xnes": (1e-9,) * 3,
    "cmaes": (1e-9,) * 3,
}


@pytest.mark.parametrize("name", VECTOR_SEARCHES)
@pytest.mark.slow
def test_sphere_ellipsoid_and_rosenbrock(name):
    search = find(ALGORITHMS[name].implementation)
    narrowing = {"ars": {"anneal": 0.995, "anneal_floor": 0}, "openes": {"sigma_decay": 0.99}}
    for problem, bound in zip(PROBLEMS.values(), REACHED[name], strict=True):
        algorithm = search(torch.zeros(4), population=32, **narrowing.get(name, {}))
        for _ in range(600):
            algorithm.tell(-problem(algorithm.ask()))
        assert problem(algorithm.champion) < bound
