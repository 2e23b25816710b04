"""The engine's state in one process: the shared model, the planner, and some shards."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from probbot.engine.explain import explain_shard_market
from probbot.engine.planner import Planner
from probbot.engine.render import OutputRenderer
from probbot.engine.schedule import EpochSchedule
from probbot.engine.shard import Shard
from probbot.engine.shared_state import SharedState
from probbot.features.hierarchy import Features
from probbot.runtime.hashing import hash_text
from probbot.runtime.state import StatePart, prefix_part_names
from probbot.settings.engine import Settings


class Engine:
    """The state that an `EpochCoordinator` advances.

    `id_seed` determines the signal ids, and defaults to the settings' fingerprint. Stored state
    keeps its own, so that its ids stay the same when a release adds a setting.
    """

    def __init__(
        self, settings: Settings, partitions: Iterable[int] = (0,), id_seed: str | None = None
    ) -> None:
        self.settings = settings
        self.schedule = EpochSchedule(settings.time)
        self.features = Features(settings.model)
        self.model = SharedState(settings)
        self.planner = Planner(self.schedule)
        self.renderer = OutputRenderer(self.model.evidence, settings.money.bankroll)
        self._id_seed = hash_text(id_seed or settings.compute_fingerprint())
        self.shards = {partition: self.create_shard(partition) for partition in partitions}

    def create_shard(self, partition: int) -> Shard:
        """Return an empty shard on this engine's model, without adding it to `shards`."""
        return Shard(partition, self.settings, self.model, self.renderer, self._id_seed)

    @property
    def parts(self) -> dict[str, StatePart]:
        """All checkpointed state except that of the shards."""
        return self.model.parts | prefix_part_names(planner=self.planner.parts)

    def reset_derived_state(self) -> None:
        """Recompute derived state after `parts` were loaded."""
        self.model.reset_derived_state()

    def get_counts(self) -> dict[str, int]:
        """Return the counters of the model and all shards, and the number of markets in memory."""
        counts = Counter(self.model.get_counts())
        for shard in self.shards.values():
            counts.update(shard.get_counts())
        return dict(counts)

    def explain_market(self, market: str, venue: str | None = None) -> list[dict[str, Any]]:
        """Explain the pricing of the newest trade of each market named `market`."""
        return [
            explanation
            for shard in self.shards.values()
            for explanation in explain_shard_market(shard, self.model, self.settings, market, venue)
        ]
