import numpy as np

from probbot.runtime.rows import define_row_type
from probbot.runtime.table import Table, delete_row, find_or_insert_row, find_slot

ROW = define_row_type(("value", "f8"), ("key", "i8"))


def copy_change(change):
    return {name: array.copy() for name, array in change.items()}


def test_a_table_acts_as_a_dict_through_collisions_growth_and_reloads():
    generator, table, expected = np.random.default_rng(0), Table(ROW), {}
    changes = [copy_change(table.take_change(full=True))]
    for step in range(5000):
        # Multiples of 64 share few home indices.
        key = int(generator.integers(1, 300)) * 64 + int(generator.integers(2))
        if generator.random() < 0.6:
            slots = table.reserve_capacity(1)
            slots.rows["value"][find_or_insert_row(slots, key)] = expected[key] = step
        elif slot := find_slot(table.slots, key):
            delete_row(table.slots, slot)
            del expected[key]
        if step % 100 == 99:
            changes.append(copy_change(table.take_change(full=False)))
            table = Table(ROW)
            table.load(changes)
            assert {int(row["key"]): row["value"] for row in table.copy_rows()} == expected
            assert table.find_all(np.array(list(expected))).all()
    assert len(table) == len(expected)


def test_an_incremental_change_has_only_the_dirty_rows():
    table = Table(ROW)
    slots = table.reserve_capacity(10_000)
    for key in range(1, 10_001):
        find_or_insert_row(slots, key)
    table.take_change(full=True)
    assert table.take_change(full=False) is None
    find_or_insert_row(slots, 7)
    assert table.take_change(full=False)["rows"]["key"].tolist() == [7]
