import pytest
from pydantic import ValidationError

from probbot.settings.model import ModelSettings


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"features": ["price", "price"]}, "listed twice"),
        ({"features": [" "]}, "is blank"),
        ({"cuts": {"rain": [1]}}, "not in features"),
        ({"cuts": {"taker": [1]}}, "is categorical"),
        ({"cuts": {"move": [1, 0]}}, "strictly increasing"),
        ({"cuts": {"move": [1, 1]}}, "strictly increasing"),
        ({"cuts": {"move": []}}, "from 1 to 63"),
        ({"cuts": {"move": [float("nan")]}}, "finite"),
        ({"cuts": {"price": [n / 100 for n in range(1, 65)]}}, "from 1 to 63"),
        ({"cuts": {"price": [10, 50]}}, "between 0 and 1"),
        ({"cuts": {"time_to_close": ["soon"]}}, "not a duration"),
        ({"half_life": 0}, "greater than"),
    ],
)
def test_invalid_settings_are_rejected(values, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        ModelSettings(**values)


def test_time_cuts_accept_duration_strings():
    settings = ModelSettings(cuts={"time_to_close": ["1h", 7200]})
    assert settings.get_cuts("time_to_close") == (3600, 7200)
