"""The base class of every group of settings."""

import difflib
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, model_validator


def normalize_name(name: str) -> str:
    """Return the field name for a setting as a user may spell it.

    >>> normalize_name("Half-Life")
    'half_life'
    """
    return name.lower().replace("-", "_")


class Section(BaseModel):
    """Immutable settings. Names and keywords are case-insensitive; an unknown name is an error."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_input(cls, raw_values: Any) -> Any:
        if not isinstance(raw_values, dict):
            return raw_values
        values = {normalize_name(str(name)): value for name, value in raw_values.items()}
        if len(values) < len(raw_values):
            raise ValueError("a setting is given twice, in different spellings")
        for name in values.keys() - cls.model_fields.keys():
            suggestion = cls._suggest_setting(name)
            hint = f"; did you mean {suggestion!r}?" if suggestion else ""
            raise ValueError(f"there is no setting {name!r}{hint}")
        return {
            name: _normalize_keyword(cls.model_fields[name].annotation, value)
            for name, value in values.items()
        }

    @classmethod
    def _suggest_setting(cls, unknown_name: str) -> str | None:
        """Return a subsection's setting of that name, or else the most similar setting."""
        paths = list(cls.model_fields)
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                paths += [f"{name}.{nested_name}" for nested_name in field.annotation.model_fields]
        matches = [path for path in paths if path.endswith(f".{unknown_name}")]
        matches = matches or difflib.get_close_matches(unknown_name, paths, n=1, cutoff=0.5)
        return matches[0] if matches else None


def _normalize_keyword(annotation: object, value: object) -> object:
    """Return the `Literal` in `annotation` that equals `value` ignoring case, or else `value`."""
    for argument in get_args(annotation) if isinstance(value, str) else ():
        if isinstance(argument, str) and argument.lower() == str(value).lower():
            return argument
        value = _normalize_keyword(argument, value)
    return value
