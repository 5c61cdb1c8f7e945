"""Algorithms as users write them, and as they get them wrong."""

import numpy as np
import torch


class Climber:
    """In NumPy, with a generator of its own, and a state that it changes in place."""

    def __init__(self, center, *, seed, population, step=0.3):
        self.mean = center.cpu().numpy().astype(np.float64)
        self.generator = np.random.default_rng(seed)
        self.population = population
        self.step = step

    def ask(self):
        noise = self.generator.normal(size=(self.population, len(self.mean)))
        self.members = self.mean + self.step * noise
        return self.members

    def tell(self, fitness):
        best = np.argsort(-np.asarray(fitness))[: self.population // 4]
        self.mean[:] = self.members[best].mean(0)

    @property
    def champion(self):
        return self.mean[None]

    def state_dict(self):
        return {"mean": self.mean, "generator": self.generator.bit_generator.state}

    def load_state_dict(self, state):
        self.mean = state["mean"]
        self.generator.bit_generator.state = state["generator"]


class Stateless:
    """In torch, drawing from the global generators, with nothing to save its state."""

    def __init__(self, center, *, seed, population):
        self.champion = center[None]
        self.population = population

    def ask(self):
        noise = torch.randn(self.population, self.champion.shape[1]) + np.random.normal(0, 0.01)
        self.members = self.champion + 0.3 * noise.to(self.champion.device)
        return self.members

    def tell(self, fitness):
        self.champion = self.members[fitness.argmax()][None]


class Global(Stateless):
    def state_dict(self):
        return {"champion": self.champion}

    def load_state_dict(self, state):
        self.champion = state["champion"]


class Unseeded(Climber):
    def __init__(self, center, *, seed, population):
        super().__init__(center, seed=None, population=population)


class NoTell:
    def __init__(self, center, *, seed, population):
        self.champion = center[None]

    def ask(self):
        return self.champion


class NoChampion(Stateless):
    def tell(self, fitness):
        del self.champion


class NoSeed:
    def __init__(self, center):
        self.champion = center[None]


class TooFew(Climber):
    def ask(self):
        return super().ask()[1:]


class Transposed(Climber):
    def ask(self):
        return super().ask().T


class Silent(Climber):
    def ask(self):
        super().ask()


class Diverging(Climber):
    def tell(self, fitness):
        self.mean[0] = np.nan


class Unsavable(Climber):
    def state_dict(self):
        return {"parts": [self.generator]}


class Rotating(Global):
    """Keeps a column-major matrix, as torch's factorizations give, and a bfloat16 vector."""

    def __init__(self, center, *, seed, population):
        super().__init__(center, seed=seed, population=population)
        self.basis = torch.linalg.qr(torch.randn(len(center), len(center))).Q
        self.scale = torch.full((len(center),), 0.3, dtype=torch.bfloat16)

    def ask(self):
        steps = [self.basis @ torch.randn(len(self.basis)) for _ in range(self.population)]
        self.members = self.champion + self.scale * torch.stack(steps)
        return self.members

    def state_dict(self):
        return {"champion": self.champion, "basis": self.basis, "scale": self.scale}

    def load_state_dict(self, state):
        vars(self).update(state)
