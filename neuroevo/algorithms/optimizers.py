"""Ascent steps from gradient estimates. torch.optim would add seconds to start-up, for dynamo."""

from neuroevo.system.lazy import Tensor, torch


def adam(
    gradient: Tensor, moments: Tensor, count: int, rate: float, momentum: float = 0.9
) -> tuple[Tensor, Tensor]:
    """Kingma and Ba (2015). Gives the step and the new moments.

    `moments` is [2, parameters], and `count` starts at 1.
    """
    first = momentum * moments[0] + (1 - momentum) * gradient
    second = 0.999 * moments[1] + 0.001 * gradient.square()
    step = (rate / (1 - momentum**count)) * first / ((second / (1 - 0.999**count)).sqrt() + 1e-8)
    return step, torch.stack([first, second])


def clipup(
    gradient: Tensor, velocity: Tensor, rate: float, max_speed: float, momentum: float
) -> Tensor:
    """Toklu, Liskowski and Srivastava (2020): momentum on the direction, with a speed limit."""
    velocity = momentum * velocity + gradient * (rate / gradient.norm().clamp(min=1e-30))
    return velocity * (max_speed / velocity.norm().clamp(min=max_speed))
