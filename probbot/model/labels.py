"""Formatting of feature values for bucket names."""

from collections.abc import Mapping

from probbot.runtime.hashing import Key
from probbot.settings.durations import format_duration
from probbot.settings.model import DURATION_FEATURES, ModelSettings

ROOT_NAME = "all"

_MISSING = "(none)"


def format_feature_value(
    settings: ModelSettings, feature: str, code: int, labels: Mapping[Key, str]
) -> str:
    """Return the text for `code`. `labels` maps the codes of categorical values to their text.

    >>> [format_feature_value(ModelSettings(), "time_to_close", code, {}) for code in (0, 1, 3, 6)]
    ['(none)', '<1h', '6h..1d', '>=30d']
    """
    if code == 0:
        return _MISSING
    if feature == "taker":
        return ("yes", "no")[code - 1]
    cuts = settings.get_cuts(feature)
    if not cuts:
        return _escape_label(labels.get(code, f"#{code & 2**64 - 1:x}"))
    edges = [
        format_duration(cut) if feature in DURATION_FEATURES else f"{cut:.15g}" for cut in cuts
    ]
    if feature == "price":
        return "-".join(["0", *edges, "1"][code - 1 : code + 1])
    if code == 1:
        return f"<{edges[0]}"
    return f">={edges[-1]}" if code > len(cuts) else f"{edges[code - 2]}..{edges[code - 1]}"


def _escape_label(label: str) -> str:
    """Escape backslashes, commas and "(none)", so that bucket names are unique."""
    return label.replace("\\", "\\\\").replace(",", "\\,").replace(_MISSING, "\\" + _MISSING)
