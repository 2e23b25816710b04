"""Unvalidated setting values from a TOML file and from environment variables.

The sources of pydantic-settings do not fit: they ignore a misspelt section in a variable and a
missing file, reject a byte order mark, and merge keys case-sensitively.
"""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probbot.errors import InvalidInput
from probbot.settings.section import normalize_name

_PREFIX = "PROBBOT_"
_FILE_VARIABLE = "PROBBOT_CONFIG"
_LIST_PATTERN = re.compile(r"\[.*\]", re.DOTALL)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read the settings in {path}: {error}") from None


def apply_variables(values: dict[str, Any], environment: Mapping[str, str]) -> None:
    """Override `values` in place: PROBBOT_A__B sets `values["a"]["b"]`."""
    for variable, text in sorted(environment.items()):
        if not variable.startswith(_PREFIX) or variable == _FILE_VARIABLE:
            continue
        *section_names, setting_name = variable.removeprefix(_PREFIX).lower().split("__")
        section = values
        for name in section_names:
            section = section.setdefault(_find_key(section, name), {})
            if not isinstance(section, dict):
                raise InvalidInput(f"{variable}: {name} is a single setting, not a section")
        section[_find_key(section, setting_name)] = _parse_value(variable, text)


def _find_key(section: dict[str, Any], name: str) -> str:
    """Return the existing key that normalizes to `name`, or else `name`."""
    return next((key for key in section if normalize_name(key) == name), name)


def _parse_value(variable: str, text: str) -> Any:
    """Parse `text` as a TOML array if it is in brackets. Validation converts all other text."""
    if not _LIST_PATTERN.fullmatch(text):
        return text
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        raise InvalidInput(f'{variable}: write a list like ["a", "b"]') from None
