"""The Jinja environment of the report and the dashboard."""

from collections.abc import Callable

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from probbot.report.page import charts, formats

_FILTERS: dict[str, Callable[..., object]] = {
    "bucket_parts": formats.split_bucket_name,
    "cents": formats.format_cents,
    "dollars": formats.format_dollars,
    "duration": formats.format_rounded_duration,
    "utc_time": formats.format_time,
    "number": formats.format_number,
    "percent": formats.format_percent,
    "price": formats.format_price,
    "safe_url": formats.sanitize_url,
}


def create_environment(*packages: str) -> Environment:
    """Create an autoescaping environment for the templates of `packages` and the shared ones."""
    loaders = [PackageLoader(name) for name in (*packages, "probbot.report.page")]
    jinja_environment = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja_environment.filters.update(_FILTERS)
    jinja_environment.globals["charts"] = charts
    return jinja_environment
