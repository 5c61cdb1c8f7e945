"""An algorithm, a logger and a simulator, each written as a new file of the package would be."""

from dataclasses import dataclass

from neuroevo.algorithms.es.distribution import Distribution, DistributionSettings
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.settings.fields import option


@dataclass(frozen=True)
class ClimberSettings(DistributionSettings):
    stride: float = option(1.0, "share of the way to the best member", above=0, high=1)


class Climber(Distribution[ClimberSettings]):
    """Moves toward each generation's best member."""

    Settings = ClimberSettings
    STATE = ("center",)

    def _sample(self):
        return self.center + self.settings.sigma * self._normal(self.settings.population)

    def _update(self, population, fitness):
        self.center = self.center.lerp(population[fitness.argmax()], self.settings.stride)


class Tally:
    """Writes each generation's number on a line."""

    def __init__(self, folder, config, generation):
        self.kept = generation
        self.file = (folder / "tally.txt").open("a")

    def log(self, row):
        print(row["generation"], file=self.file)

    def log_policy(self, policy, row):
        print(policy.details["algo"], file=self.file)

    def log_summary(self, summary):
        pass

    def log_clip(self, gif, row):
        pass

    def close(self, finished):
        self.file.close()


class Generous:
    """Steps a batched task, and adds 10 to every reward."""

    def __init__(self, task, device, count, measured):
        self.env = task.env

    def reset(self, seeds):
        return self.env.reset(seeds)

    def step(self, actions, live):
        observations, rewards, terminated = self.env.step(actions, live)
        return Step(observations, rewards + 10, terminated, {})
