"""The query parameters of the API's endpoints."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Query(BaseModel):
    """A query with no parameters. Unknown parameters are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class SearchQuery(Query):
    """Selects one page of the rows that contain every term of `q`."""

    q: str = Field("", max_length=200)
    limit: int = Field(50, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)

    @property
    def terms(self) -> set[str]:
        """The whitespace-separated terms of `q`, in lower case."""
        return set(self.q.lower().split())


class SignalSearchQuery(SearchQuery):
    """Selects signals. "standing" means not withdrawn, and "tradeable" implies it."""

    show: Literal["all", "standing", "tradeable", "withdrawn"] = "all"


class BucketSearchQuery(SearchQuery):
    """Selects buckets, sorted by ascending level or by descending gap or trial count."""

    level: int | None = Field(None, ge=0, le=100)
    sort: Literal["level", "gap", "trials"] = "level"


class SignalQuery(Query):
    """Selects one signal."""

    id: str = Field(min_length=1, max_length=200)


class MarketQuery(Query):
    """Selects a market at `venue`, or at every venue if that is None."""

    market: str = Field(min_length=1, max_length=1000)
    venue: str | None = Field(None, max_length=1000)
