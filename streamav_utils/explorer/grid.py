"""The figure of a paper: systems down, time across, and the prompts above at their switches."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from streamav_utils.errors import MediaError
from streamav_utils.explorer.footage import pictures
from streamav_utils.explorer.timeline import PROMPT_COLOURS, STYLE
from streamav_utils.explorer.view import Prompt, RolloutView, whole_span
from streamav_utils.timeline import Span

# Sizes are in inches, for a figure that a paper shrinks to its text width.
_WIDTH, _NAMES, _GAP, _LINE = 10.0, 0.3, 0.04, 0.145
_LETTERS_PER_INCH = 15
_PROMPT_LINES = 4
_COLUMNS, _TALLEST_ROW = 6, 2.4
_FRAME_SIDE = 400


def default_times(views: Sequence[RolloutView]) -> list[float]:
    """Evenly from the first frame to the last; or, with switches, equally many within each prompt."""
    end_s = whole_span(views).end_s
    # A switch may be scheduled after the end of the video.
    spans = [Span(prompt.span.start_s, min(prompt.span.end_s, end_s)) for prompt in views[0].prompts]
    prompts = [span for span in spans if span.duration_s > 0]
    if len(prompts) < 2:
        times = np.linspace(0, end_s, _COLUMNS)
    else:
        each = max(_COLUMNS // len(prompts), 1)
        # Late in each part, so that the prompt has had time to take effect.
        shares = (np.arange(each) + 0.7) / each
        times = np.concatenate([span.start_s + shares * span.duration_s for span in prompts])
    far_apart = np.diff(times).min() >= 3
    return (np.floor(times) if far_apart else times).tolist()


def draw_grid(views: Sequence[RolloutView], times: Sequence[float]) -> Figure:
    aspect = next((view.media.height / view.media.width for view in views if view.media), 9 / 16)
    column = min((_WIDTH - _NAMES) / len(times), _TALLEST_ROW / aspect)
    row, headers = (column - _GAP) * aspect + _GAP, _headers(views[0], times, column)
    top = max((len(lines) * _LINE + 0.12 for *_, lines in headers), default=0)
    width, height = _NAMES + column * len(times), top + row * len(views) + 0.24
    with mpl.rc_context(STYLE):
        figure = Figure((width, height), facecolor="white")
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        for number, (first, count, lines) in enumerate(headers):
            left = _NAMES + first * column
            colour = PROMPT_COLOURS[number % 2]
            axes.add_patch(Rectangle((left, 0), count * column - _GAP, top - _GAP, color=colour, linewidth=0))
            axes.text(left + 0.05, 0.05, "\n".join(lines), va="top", size=8)
        for number, view in enumerate(views):
            y = top + number * row
            name = textwrap.fill(view.case["model_id"], max(int(row * _LETTERS_PER_INCH), 8), max_lines=2)
            axes.text(_NAMES / 2, y + row / 2, name, rotation=90, ha="center", va="center", size=8)
            _draw_row(axes, view, times, y, (column - _GAP, row - _GAP))
        for number, time_s in enumerate(times):
            middle = _NAMES + (number + 0.5) * column
            axes.text(middle, height - 0.13, f"{round(time_s, 1):g} s", ha="center", va="center", size=9)
        axes.set(xlim=(0, width), ylim=(height, 0))
    return figure


def _headers(view: RolloutView, times: Sequence[float], column: float) -> list[tuple[int, int, list[str]]]:
    """Each prompt's first column, its number of columns, and its lines of text."""

    def prompt_at(place: int) -> Prompt | None:
        return next((p for p in reversed(view.prompts) if p.span.start_s <= times[place]), None)

    headers = []
    for prompt, group in groupby(range(len(times)), prompt_at):
        places = list(group)
        if prompt:
            text = f"From {round(prompt.span.start_s, 1):g} s: " * (len(view.prompts) > 1) + prompt.text
            letters = max(int(len(places) * column * _LETTERS_PER_INCH) - 1, 6)
            lines = textwrap.wrap(text, letters, max_lines=_PROMPT_LINES, placeholder=" …")
            headers.append((places[0], len(places), lines))
    return headers


def _draw_row(
    axes: Axes, view: RolloutView, times: Sequence[float], y: float, cell: tuple[float, float]
) -> None:
    """A cell after the video's end stays empty, and a frame of another shape is centred in its cell."""
    within = [time_s for time_s in times if time_s <= view.duration_s + 0.5]
    try:
        if view.media is None:
            raise MediaError(view.warning)
        frames = pictures(view.media, within, _FRAME_SIDE, view.cache) if within else ()
    except MediaError as error:
        axes.text(_NAMES + 0.1, y + cell[1] / 2, str(error), va="center", color="#a33c00")
        return
    for number, picture in enumerate(frames):
        size = np.array(picture.shape[1::-1])
        half_x, half_y = size * min(cell / size) / 2
        x, middle = _NAMES + number * (cell[0] + _GAP) + cell[0] / 2, y + cell[1] / 2
        axes.imshow(picture, extent=(x - half_x, x + half_x, middle + half_y, middle - half_y), aspect="auto")
