"""Validation of venue payloads: unknown fields are ignored, and a missing field is an error."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from probbot.errors import ProbbotError

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def _parse_timestamp(text: Any) -> int:
    """Convert ISO 8601 `text` to Unix microseconds. The default time zone is UTC."""
    parsed = datetime.fromisoformat(str(text))
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - _UNIX_EPOCH) // _MICROSECOND


def _convert_unset_to_none(text: Any) -> Any:
    """Venues send an unset timestamp as an empty string or as a date in the year 1."""
    return None if not text or str(text).startswith("0001-") else text


Timestamp = Annotated[int, BeforeValidator(_parse_timestamp)]
OptionalTimestamp = Annotated[Timestamp | None, BeforeValidator(_convert_unset_to_none)]
Price = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]
NonEmptyStr = Annotated[str, Field(min_length=1)]


class Payload(BaseModel):
    """The fields of a venue's message that probbot uses."""

    model_config = ConfigDict(allow_inf_nan=False)


PayloadT = TypeVar("PayloadT", bound=Payload)


def parse_payload(payload_type: type[PayloadT], message: object) -> PayloadT:
    """Validate `message`. Raise a `ProbbotError` that names the first invalid field."""
    try:
        return payload_type.model_validate(message)
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        field = ".".join(str(part) for part in first_error["loc"] if isinstance(part, str))
        raise ProbbotError(
            f"the venue sent a {payload_type.__name__} whose {field or 'body'} is invalid "
            f"({first_error['msg']}): its API may have changed, so update probbot"
        ) from None
