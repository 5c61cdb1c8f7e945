"""What a comparison can be asked for."""

from dataclasses import dataclass

from neuroevo.settings.fields import Settings, option

FORMATS = (".pdf", ".svg", ".png", ".html", ".csv")


@dataclass(frozen=True)
class CompareSettings(Settings):
    by: tuple[str, ...] = option(
        (), "settings whose values make a method; by default, all that differ on a task", "SETTING"
    )
    statistic: str = option(
        "median",
        "what sums up a method's seeds; iqm is the interquartile mean",
        choices=("median", "iqm", "mean"),
    )
    metric: str = option(
        "best",
        "what the curves show: a key of metrics.jsonl, or best for the best validation so far",
        "NAME",
    )
    x: str = option(
        "env-steps",
        "what the curves are drawn against",
        choices=("env-steps", "seconds", "generation"),
    )
    target: float | None = option(
        None,
        "return that the runs are timed to; by default their own, or what every method reached",
        "RETURN",
    )

    @property
    def axis(self) -> str:
        """The key of metrics.jsonl that `x` names."""
        return self.x.replace("-", "_")
