"""Loading a checkpoint whose schema differs from the current one."""

import numpy as np
import pytest

from probbot.checkpoint.evolution import Migrations
from probbot.checkpoint.log import decode_log, describe_parts, restore_parts, take_entry
from probbot.runtime.queue import SortedQueue
from probbot.runtime.rows import define_row_type
from probbot.runtime.state import ArrayState, CheckpointError, JsonStateMap
from probbot.runtime.table import Table, delete_row, find_slot, insert_row

KEY, PRICE, COUNT = ("key", "i8"), ("price", "f8"), ("count", "i4")


def write_log(parts):
    return decode_log(describe_parts(parts), [take_entry(parts, full=True)])


@pytest.fixture
def table_log():
    """A table with the keys 1 and 3, from a full entry and an entry that deletes key 2."""
    table = Table(define_row_type(KEY, PRICE, COUNT))
    for key in (1, 2, 3):
        table.slots.rows[insert_row(table.slots, key)] = key, key / 10, key * 100
    parts = {"table": table}
    entries = [take_entry(parts, full=True)]
    delete_row(table.slots, find_slot(table.slots, 2))
    return decode_log(describe_parts(parts), [*entries, take_entry(parts, full=False)])


def load_table(log, dtype, **declarations):
    table = Table(dtype)
    restore_parts({"table": table}, log, Migrations(**declarations))
    return table


def test_an_added_column_has_its_declared_default(table_log):
    dtype = define_row_type(KEY, ("payout", "f8"), PRICE, COUNT)
    table = load_table(table_log, dtype, added_columns={dtype: {"payout": 0.5}})
    assert table.copy_rows().tolist() == [(1, 0.5, 0.1, 100), (3, 0.5, 0.3, 300)]
    assert table.find_all(np.array([1, 2, 3])).tolist() == [1, 0, 3]
    assert table.slots.rows[insert_row(table.slots, 4)].item() == (4, 0, 0, 0)


def test_reordered_and_widened_columns_load_by_name(table_log):
    table = load_table(table_log, define_row_type(("count", "i8"), PRICE, KEY))
    assert table.copy_rows().tolist() == [(100, 0.1, 1), (300, 0.3, 3)]


def test_a_renamed_column_loads_through_its_declaration(table_log):
    dtype = define_row_type(KEY, ("cost", "f8"), COUNT)
    table = load_table(table_log, dtype, renamed_columns={dtype: {"price": "cost"}})
    assert table.copy_rows()["cost"].tolist() == [0.1, 0.3]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ((KEY, PRICE, COUNT, ("payout", "f8")), "lacks the column 'payout'"),
        ((KEY, ("cost", "f8"), COUNT), "unknown column 'price'"),
        ((KEY, PRICE), "unknown column 'count'"),
        ((KEY, PRICE, ("count", "i2")), "'count' is int32"),
        ((KEY, PRICE, ("count", "f8")), "'count' is int32"),
        ((KEY, ("price", "f8", (2,)), COUNT), "'price' is float64 of shape"),
    ],
)
def test_an_undeclared_change_to_a_column_is_an_error(table_log, columns, message):
    with pytest.raises(CheckpointError, match=f"part 'table': .*{message}"):
        load_table(table_log, define_row_type(*columns))


def test_a_renamed_part_is_an_error_until_it_is_declared():
    stored, restored = JsonStateMap(), JsonStateMap()
    stored.put([(1, "rain")])
    log = write_log({"names": stored})
    with pytest.raises(CheckpointError, match="unknown part 'names'"):
        restore_parts({"titles": restored}, log, Migrations())
    restore_parts({"titles": restored}, log, Migrations(renamed_parts={"names": "titles"}))
    assert restored.values == {1: "rain"}


def test_a_missing_part_is_an_error_until_it_is_declared():
    log = write_log({"names": JsonStateMap()})
    parts = {"names": JsonStateMap(), "weights": ArrayState(np.ones(2))}
    with pytest.raises(CheckpointError, match="lacks the part 'weights'"):
        restore_parts(parts, log, Migrations())
    restore_parts(parts, log, Migrations(added_parts=["weights"]))
    assert parts["weights"].array.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (ArrayState(np.zeros(4)), r"the stored shape is \(3,\); expected \(4,\)"),
        (ArrayState(np.zeros((3, 1)), resizable=True), "the stored shape is"),
        (ArrayState(np.zeros(3, np.int64)), "its type is float64; expected int64"),
        (JsonStateMap(), r"it has the arrays \['values'\]"),
    ],
)
def test_an_array_of_another_shape_or_type_is_an_error(part, message):
    with pytest.raises(CheckpointError, match=message):
        restore_parts({"sums": part}, write_log({"sums": ArrayState(np.ones(3))}))


def test_a_resizable_array_takes_the_stored_length():
    part = ArrayState(np.zeros(1), resizable=True)
    restore_parts({"sums": part}, write_log({"sums": ArrayState(np.ones(3))}))
    assert part.array.tolist() == [1, 1, 1]


def test_a_queue_replays_pushes_and_pops_in_order_and_gains_a_column():
    queue = SortedQueue(define_row_type(("ts", "i8")))
    parts = {"queue": queue}
    entries = [take_entry(parts, full=True)]
    queue.push_rows(np.array([(5,), (3,)], queue.dtypes["rows"]))
    queue.pop_until(3)
    queue.push_rows(np.array([(1,)], queue.dtypes["rows"]))
    log = decode_log(describe_parts(parts), [*entries, take_entry(parts, full=False)])

    dtype = define_row_type(("ts", "i8"), ("payout", "f8"))
    restored = SortedQueue(dtype)
    restore_parts({"queue": restored}, log, Migrations(added_columns={dtype: {"payout": 1}}))
    assert restored.pop_until(9).tolist() == [(1, 1), (5, 1)]


@pytest.mark.parametrize("length", [3, 20, -1])
def test_a_truncated_entry_is_an_error(length):
    parts = {"sums": ArrayState(np.ones(3))}
    with pytest.raises(CheckpointError):
        decode_log(describe_parts(parts), [take_entry(parts, full=True)[:length]])
