"""The filter that selects markets by category, series or id."""

from dataclasses import dataclass
from typing import Self

from streams.config.feed import FeedSettings
from streams.venues.core.records import Market


@dataclass(frozen=True)
class MarketFilter:
    """Lower-case names. A market matches if any name applies to it, or if there are no names."""

    categories: frozenset[str] = frozenset()
    series: frozenset[str] = frozenset()
    markets: frozenset[str] = frozenset()

    @classmethod
    def from_settings(cls, settings: FeedSettings) -> Self:
        name_lists = settings.categories, settings.series, settings.markets
        return cls(*(frozenset(name.strip().lower() for name in names) for names in name_lists))

    @property
    def names(self) -> list[str]:
        """All names, sorted. Empty if every market matches."""
        return sorted(self.categories | self.series | self.markets)

    def is_match(self, market: Market) -> bool:
        return (
            not (self.categories or self.series or self.markets)
            or market.id.lower() in self.markets
            or (market.category or "").lower() in self.categories
            or (market.series or "").lower() in self.series
            or (market.cluster or "").lower() in self.series
        )
