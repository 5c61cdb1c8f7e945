"""Text that is redrawn in place, at a terminal or in a notebook."""

import sys
from typing import Protocol

from neuroevo.system.console import in_notebook, is_quiet


class LiveText(Protocol):
    def show(self, text: str) -> None: ...

    def close(self) -> None:
        """Takes the text away."""


class _TerminalText:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.live = Live(
            console=self.console, transient=True, auto_refresh=False, redirect_stdout=False
        )

    def show(self, text: str) -> None:
        self.live.start()
        self.live.update(text, refresh=True)

    def close(self) -> None:
        self.live.stop()


class _NotebookText:
    def __init__(self) -> None:
        self.handle = sys.modules["IPython.display"].display(
            {"text/plain": ""}, raw=True, display_id=True
        )

    def show(self, text: str) -> None:
        self.handle.update({"text/plain": text}, raw=True)

    def close(self) -> None:
        self.show("")


def live_text() -> LiveText | None:
    """None where nothing can be redrawn, or nothing may be shown."""
    if is_quiet():
        return None
    if in_notebook():
        return _NotebookText()
    if not sys.stderr.isatty():
        return None
    text = _TerminalText()
    return None if text.console.is_dumb_terminal else text
