"""Write a policy as Python, C, ONNX, LaTeX or SVG."""

from typing import Any

from neuroevo.cli.flags import Parser


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo export POLICY --out FILE [options]"
    parser.add_argument(
        "name", metavar="POLICY", help="a policy file, a run folder, or a name from `neuroevo list`"
    )
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="a .py (NumPy alone), .c (C99), .h (its header) or .onnx file; "
        "for formulas also .tex or .svg",
    )
    parser.add_argument("--prefix", metavar="NAME", help="starts each name in C [policy]")
    parser.add_argument(
        "--joint-order",
        nargs="+",
        metavar="NAME",
        help="a robot's joints, in the order of its readings and targets [the model's]",
    )
    parser.add_argument(
        "--entry", type=int, metavar="N", help="which entry of a run's archive [its best policy]"
    )


def run(name: str, out: str, **options: Any) -> None:
    from neuroevo.exporters import export

    print(f"wrote {export(name, out, **options)}")
