"""Figures with sliders."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure


def explore(draw: Callable[..., Figure], **choices: Sequence[Any]) -> None:
    """Redraw a figure as its arguments change: a slider for a range, or else a menu.

    When nobody is at the keyboard, as under Papermill, it draws the first choices as a plain picture.
    """

    def show(**chosen: Any) -> None:
        display(figure := draw(**chosen))
        plt.close(figure)

    request = getattr(get_ipython(), "parent_header", {})
    if not request.get("content", {}).get("allow_stdin"):
        show(**{name: values[0] for name, values in choices.items()})
        return
    import ipywidgets

    controls = {
        name: ipywidgets.SelectionSlider(options=values, continuous_update=False) if type(values) is range else values
        for name, values in choices.items()
    }
    display(ipywidgets.interactive(show, **controls))
