"""Turn a trained policy into short formulas."""

from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.train import summarize
from neuroevo.distillation.settings import DistillSettings
from neuroevo.settings.fields import fields_of
from neuroevo.settings.layers import read_layer

NOT_SETTABLE = ("algo", "policy", "hidden", "activation", "memory", "init", "normalize", "teacher")


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo distill POLICY [options]"
    parser.epilog = (
        "Defaults are in brackets. The task's preset overrides them, then --config, then flags."
    )
    parser.add_argument(
        "teacher",
        metavar="POLICY",
        help="a policy file, a run folder, a name from `neuroevo list`, "
        "or FILE.onnx or FILE.py:FUNCTION with --env",
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    search = fields_of(DistillSettings).values()
    parser.add_settings("formulas and their search", search, without=NOT_SETTABLE)
    parser.add_run_settings(without=(*NOT_SETTABLE, "inputs"))


def run(teacher: str, config: str | None = None, **flags: Any) -> None:
    read_layer(flags, "distill")  # a mistyped value need not wait for torch to load
    from neuroevo.api import distill

    summarize(distill(teacher, config=config, **flags))
