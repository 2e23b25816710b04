"""The probbot.toml that `probbot init` writes, generated from the settings' docstrings."""

import json
import textwrap
from collections.abc import Iterator

from pydantic import SecretStr
from pydantic.fields import FieldInfo

from probbot.settings.durations import format_duration, parse_duration
from probbot.settings.section import Section
from streams.config import Config

_HEADER = """\
# probbot's settings. Each is shown with its default: remove the "# " to change one.
# A variable overrides this file: PROBBOT_KAFKA__SERVERS is `servers` under [kafka].
# After a change under [model], [time], [signals] or [money], other than to the size of stakes,
# a worker asks for `probbot rebuild`.
"""


def render_template() -> str:
    """Return TOML text with every setting's description and default, commented out."""
    return "\n".join([_HEADER, *_render_section(Config(), prefix="")])


def _render_section(section: Section, prefix: str) -> Iterator[str]:
    """Yield the lines of `section`. TOML requires its own keys to precede its subsections."""
    subsections: dict[str, Section] = {}
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            subsections[prefix + name] = value
        elif isinstance(value, dict) and any(isinstance(item, Section) for item in value.values()):
            subsections |= {f"{prefix}{name}.{key}": item for key, item in value.items()}
        else:
            yield from _render_setting(name, value, field)
    for path, subsection in subsections.items():
        yield from (f"[{path}]", "")
        yield from _render_section(subsection, f"{path}.")


def _render_setting(name: str, default: object, field: FieldInfo) -> Iterator[str]:
    description = " ".join((field.description or "").split())
    yield from textwrap.wrap(description, 98, initial_indent="## ", subsequent_indent="## ")
    if default is None:
        yield f"## {name} = (not set)"
    else:
        yield f"# {name} = {_format_default(default, field)}"
    yield ""


def _format_default(default: object, field: FieldInfo) -> str:
    if isinstance(default, SecretStr):
        default = default.get_secret_value()  # A default value is not confidential.
    if isinstance(default, int | float) and _is_duration(field):
        default = format_duration(default)
    return json.dumps(default, default=str, ensure_ascii=False)


def _is_duration(field: FieldInfo) -> bool:
    # The validator is in `metadata`, or nested in `annotation` if the type is a union.
    return repr(parse_duration) in repr((field.metadata, field.annotation))
