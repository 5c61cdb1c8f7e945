"""Records straight-line arithmetic, blocks and loops, and writes them as C++ on lanes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from neuroevo.kernels.source import float_literal

_current: ContextVar["Program"] = ContextVar("program")


def current_program() -> "Program":
    return _current.get()


@dataclass(eq=False)
class Node:
    """One line: a value, or a statement if `effect`. The template has {} for each operand."""

    template: str
    operands: tuple["Node | float | bool", ...]
    index: int
    block: int
    mask: bool = False
    effect: bool = False


class Program:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.scopes: list[tuple[int, dict[object, Node]]] = [
            (0, {})
        ]  # each open block, with what it has computed
        self.variables = {False: 0, True: 0}  # how many hold numbers, and how many masks

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def _append(
        self, template: str, operands: tuple[Node | float | bool, ...], mask: bool, effect: bool
    ) -> Node:
        self.nodes.append(
            Node(template, operands, len(self.nodes), self.scopes[-1][0], mask, effect)
        )
        return self.nodes[-1]

    def node(
        self, template: str, operands: tuple[Node | float | bool, ...] = (), mask: bool = False
    ) -> Node:
        """A pure value, computed once however often it is asked for."""
        key = (template, operands)
        for _, known in self.scopes:
            if key in known:
                return known[key]
        self.scopes[-1][1][key] = node = self._append(template, operands, mask, False)
        return node

    def is_local(self, node: Node) -> bool:
        return node.block == self.scopes[-1][0]

    def statement(self, template: str, *operands: Node | float | bool) -> None:
        self._append(template, operands, False, True)

    def variable(self, mask: bool) -> str:
        self.variables[mask] += 1
        return f"{'masks' if mask else 'cells'}[{self.variables[mask] - 1}]"

    def assign(self, name: str, value: Node | float | bool) -> None:
        self.statement(
            f"{name} = splat<Lane>({{}});" if isinstance(value, float) else f"{name} = {{}};", value
        )

    def read(self, name: str, mask: bool = False) -> Node:
        return self._append(name, (), mask, False)

    @contextmanager
    def block(self, opening: str, *operands: Node | float | bool) -> Iterator[None]:
        self.statement(opening + " {{", *operands)
        self.scopes.append((len(self.nodes), {}))
        yield
        self.scopes.pop()
        self.statement("}}")

    @contextmanager
    def loop(self, turns: int) -> Iterator[Node]:
        """Gives the turn's number, from 0, in every lane."""
        counter = f"turn{len(self.nodes)}"
        with self.block(f"NE_ROLLED for (int {counter} = 0; {counter} < {turns}; {counter}++)"):
            yield self.read(f"splat<Lane>(float({counter}))")

    def source(self) -> str:
        """Without the values that nothing uses, and with a product that only one sum uses fused into it."""
        uses: Counter[Node] = Counter()
        for node in reversed(self.nodes):
            if node.effect or uses[node]:
                uses.update(operand for operand in node.operands if isinstance(operand, Node))

        def spell(operand: Node | float | bool) -> str:
            if isinstance(operand, bool):
                return "Mask(!Mask{})" if operand else "Mask{}"
            return f"v{operand.index}" if isinstance(operand, Node) else float_literal(operand)

        def fused_text(node: Node) -> str | None:
            for side in (1, 0) if node.template in ("({} + {})", "({} - {})") else ():
                product, other = node.operands[side], node.operands[1 - side]
                if (
                    isinstance(product, Node)
                    and product.template == "({} * {})"
                    and uses[product] == 1
                    and product.block == node.block
                ):
                    del lines[product]
                    sign = "-" * ("-" in node.template)
                    a, b = map(spell, product.operands)
                    return f"fma({sign * side}{a}, {b}, {sign * (1 - side)}{spell(other)})"
            return None

        lines: dict[Node, str] = {}
        for node in self.nodes:
            if node.effect or uses[node]:
                text = fused_text(node) or node.template.format(*map(spell, node.operands))
                lines[node] = (
                    text
                    if node.effect
                    else f"const {'Mask' if node.mask else 'Lane'} v{node.index} = {text};"
                )
        declarations = (
            f"Lane cells[{self.variables[False] + 1}];\nMask masks[{self.variables[True] + 1}];\n"
        )
        return (
            declarations
            + "NE_IN_MEMORY(cells);\nNE_IN_MEMORY(masks);\n"
            + "\n".join(lines.values())
            + "\n"
        )
