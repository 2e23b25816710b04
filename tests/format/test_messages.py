"""The plan, results and deltas of a round that a release left in Redis still decode."""

import numpy as np
import pytest

from probbot.checkpoint.messages import decode_delta, decode_plan, decode_results
from probbot.checkpoint.migrations import MIGRATIONS
from streams.worker.metadata import FORMAT
from tests.format.fixture_files import read_fixture


def assert_has_columns(rows, expected):
    renames = MIGRATIONS.renamed_columns.get(rows.dtype, {})
    assert len(rows)
    for name, values in expected.items():
        np.testing.assert_array_equal(rows[renames.get(name, name)], values)


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_released_messages_decode_to_the_values_that_were_encoded(version):
    fixture = read_fixture(version, "messages")
    plan, delta = decode_plan(fixture["plan"]), decode_delta(fixture["delta"])
    assert [plan.round_number, plan.last_epoch] == fixture["expected_plan"]
    labels = [list(item) for item in delta.labels.items()]
    assert [delta.partition, delta.next_due, labels] == fixture["expected_header"]
    for results in (plan.results, decode_results(fixture["results"])):
        assert_has_columns(results, fixture["expected_results"])
    for name, expected in fixture["expected_rows"].items():
        assert_has_columns(getattr(delta, name), expected)
