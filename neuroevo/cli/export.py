"""Write a policy as Python, C, ONNX, LaTeX or SVG."""

from neuroevo.cli.flags import Parser


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo export POLICY --out FILE [--prefix NAME]"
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


def run(name: str, out: str, prefix: str = "policy") -> None:
    from neuroevo.exporters import export

    print(f"wrote {export(name, out, prefix=prefix)}")
