"""XY charts as inline SVG. Pygal computes the layout, and style.css sets the appearance."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import tostring

import pygal
from markupsafe import Markup
from pygal.style import Style

_WIDTH, _HEIGHT = 440, 300
_TARGET_TICK_COUNT = 6
_FIGURE = Markup(
    '<figure class="chart"><figcaption>{}</figcaption>{}<p class="legend">{}</p></figure>'
)
_LEGEND_ENTRY = Markup('<span class="key {}">{}</span> ')
_EMPTY_CHART = Markup('<p class="none">Nothing to draw yet.</p>')


class Point(NamedTuple):
    """A data point, with an error bar from `low` to `high` if both are finite."""

    x: float
    y: float | None
    tooltip: str = ""
    low: float | None = None
    high: float | None = None


class Series(NamedTuple):
    """Points joined by a line, in the colour that style.css gives to `css_class`."""

    label: str
    css_class: str
    points: Sequence[Point]
    marker_radius: float = 3


class Axis(NamedTuple):
    """An axis that spans the data and `include`. Empty `ticks` are computed from that range."""

    title: str
    format_tick: Callable[[float], str]
    include: tuple[float, ...] = ()
    ticks: Sequence[float] = ()


def render_chart(
    caption: str, all_series: Sequence[Series], x_axis: Axis, y_axis: Axis, diagonal_label: str = ""
) -> Markup:
    """Render an HTML figure with a legend. A `diagonal_label` adds the reference line y = x."""
    visible_series = [
        series._replace(points=finite_points)
        for series in all_series
        if (finite_points := [point for point in series.points if _is_finite(point.y)])
    ]
    if not visible_series:
        return _FIGURE.format(caption, _EMPTY_CHART, "")
    points = [point for series in visible_series for point in series.points]
    x_range, x_ticks = _compute_scale(x_axis, [point.x for point in points])
    y_values = [value for point in points for value in (point.y, point.low, point.high)]
    y_range, y_ticks = _compute_scale(y_axis, y_values)
    if diagonal_label:
        bounds = max(x_range[0], y_range[0]), min(x_range[1], y_range[1])
        endpoints = [Point(bound, bound) for bound in bounds]
        visible_series.insert(0, Series(diagonal_label, "reference", endpoints, marker_radius=0))
    chart = pygal.XY(
        width=_WIDTH,
        height=_HEIGHT,
        margin=4,
        margin_top=8,
        margin_right=36,
        spacing=6,
        style=Style(label_font_size=15, major_label_font_size=15, title_font_size=12),
        show_legend=False,
        truncate_label=-1,
        x_title=x_axis.title,
        y_title=y_axis.title,
        xrange=x_range,
        range=y_range,
        x_labels=x_ticks,
        y_labels=y_ticks,
    )
    css_classes = [name for series in visible_series for name in _add_series(chart, series)]
    legend = Markup().join(
        _LEGEND_ENTRY.format(series.css_class, series.label) for series in visible_series
    )
    svg = _render_inline_svg(chart.render_tree(), caption, css_classes)
    return _FIGURE.format(caption, svg, legend)


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return ticks that cover [low, high], in steps of 1, 2 or 5 times a power of ten.

    >>> _compute_ticks(-3, 17)
    [-5.0, 0.0, 5.0, 10.0, 15.0, 20.0]
    """
    if math.isclose(low, high, abs_tol=1e-12):
        margin = abs(low) / 10 or 0.01
        low, high = low - margin, high + margin
    min_step = (high - low) / (_TARGET_TICK_COUNT - 1)
    magnitude = 10.0 ** math.floor(math.log10(min_step))
    candidates = (magnitude * factor for factor in (1, 2, 5, 10))
    step = next(candidate for candidate in candidates if candidate >= min_step * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _compute_scale(
    axis: Axis, data: Sequence[Any]
) -> tuple[tuple[float, float], list[dict[str, Any]]]:
    """Return the axis's range, and its ticks in Pygal's format."""
    values = [*filter(_is_finite, data), *axis.include]
    ticks = axis.ticks or _compute_ticks(min(values), max(values))
    axis_range = min(*values, *ticks), max(*values, *ticks)
    return axis_range, [{"value": tick, "label": axis.format_tick(tick)} for tick in ticks]


def _add_series(chart: pygal.XY, series: Series) -> list[str]:
    """Add `series`, preceded by its error bars if any, and return the CSS class of each."""
    # The error bars are one Pygal series, in which None separates the segments.
    error_bars = [
        (point.x, y)
        for point in series.points
        if _is_finite(point.low) and _is_finite(point.high)
        for y in (point.low, point.high, None)
    ]
    if error_bars:
        chart.add("", error_bars, show_dots=False, allow_interruptions=True)
    chart.add(
        "",
        [{"value": (point.x, point.y), "tooltip": point.tooltip} for point in series.points],
        stroke=True,
        show_dots=series.marker_radius > 0 or len(series.points) == 1,
        dots_size=series.marker_radius or 3,
    )
    return [f"{series.css_class} whiskers", series.css_class] if error_bars else [series.css_class]


def _render_inline_svg(root: Any, caption: str, css_classes: Sequence[str]) -> Markup:
    """Serialize Pygal's tree without the elements for its own styles and its remote script."""
    (graph,) = [child for child in root if child.tag == "g"]
    for node in list(graph.iter()):
        classes = node.get("class", "").split()
        for child in list(node):
            is_unused = child.tag in ("desc", "rect") or "-overlay" in child.get("class", "")
            if is_unused or ("guides" in classes and child.tag == "title"):
                node.remove(child)
        if "series" in classes:
            node.set("class", f"series {css_classes[int(classes[1].removeprefix('serie-'))]}")
    return Markup('<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>').format(
        _WIDTH, _HEIGHT, caption, Markup(tostring(graph, encoding="unicode"))
    )
