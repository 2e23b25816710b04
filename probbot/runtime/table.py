"""A table of fixed-size rows that compiled code can search and modify.

The table tracks dirty rows, so the cost of a checkpoint depends on what changed. A row keeps its
slot for life, also across checkpoints, so rows may refer to each other by slot. Slot 0 is always
zeroed and means "none". No result may depend on which slot a row was given.

The index is a hash table with linear probing. An entry holds a slot in its low bits, and in the
remaining bits a tag from the key, so that a probe seldom has to read a row that does not match.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probbot.runtime.hashing import Key
from probbot.runtime.intrinsics import copy_bytes, prefetch
from probbot.runtime.jit import compile_table_kernel
from probbot.runtime.rows import Rows, take_rows, view_as_opaque
from probbot.runtime.slots import Slots as Slots
from probbot.runtime.state import Change

_USED, _FREE, _DIRTY = 0, 1, 2
"""Indices into `Slots.counts`."""
_MIN_CAPACITY = 64


class Table:
    """Rows with an int64 column `key`, which is 0 in an unused slot.

    A `keyed` table is used through `find_slot`, `insert_row` and `delete_row`; any other through
    `allocate_slot` and `release_slot`. Code that modifies a row must call `mark_dirty`.
    """

    def __init__(self, dtype: np.dtype[Any], *, keyed: bool = True) -> None:
        self.dtypes = {"slots": np.dtype(np.int32), "rows": dtype}
        self.slots = Slots(dtype, _MIN_CAPACITY, keyed)
        self._keyed = keyed

    def __len__(self) -> int:
        used_count, free_count, _ = self.slots.counts.tolist()
        return int(used_count - free_count - 1)

    @property
    def rows(self) -> Rows:
        """A view of every slot that has ever been used, including free ones."""
        return self.slots.rows[: self.slots.counts[_USED]]

    def copy_rows(self) -> Rows:
        """Return a copy of the rows in use."""
        return take_rows(self.rows, np.flatnonzero(self.rows["key"]))

    def find_all(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the slot of each key, or 0 where it is absent."""
        slots = np.array(keys, np.int64)
        _replace_keys_with_slots(self.slots.untyped, slots)
        return slots

    def pop_all(self) -> Rows:
        """Remove and return every row."""
        if not len(self):
            return self.slots.rows[:0]
        rows = self.copy_rows()
        _delete_all(self.slots.untyped)
        return rows

    def reserve_capacity(self, row_count: int) -> Slots:
        """Ensure capacity for `row_count` more rows. This invalidates earlier `slots`."""
        old = self.slots
        required = len(self) + 1 + row_count
        if required > len(old.rows):
            # Growing fourfold is cheap, because untouched pages take no physical memory.
            capacity = max(1 << (required - 1).bit_length(), 4 * len(old.rows))
            new = Slots(old.rows.dtype, capacity, self._keyed)
            used, free, dirty = new.counts[:] = old.counts
            lengths = {"rows": used, "is_dirty": used, "free_slots": free, "dirty_slots": dirty}
            for name, length in lengths.items():
                data = getattr(old, name)[:length].view(np.uint8)
                getattr(new, name).view(np.uint8)[: len(data)] = data
            self.slots = new
            _build_index(new.untyped)
        return self.slots

    @property
    def size_bytes(self) -> int:
        return len(self) * sum(dtype.itemsize for dtype in self.dtypes.values())

    def take_change(self, full: bool) -> Change | None:
        """The change lists slots and their rows. A row whose key is 0 was deleted."""
        slots = self.slots
        if not full and not slots.counts[_DIRTY]:
            return None
        selected = slots.dirty_slots[: slots.counts[_DIRTY]]
        slots.is_dirty[selected] = False
        slots.counts[_DIRTY] = 0
        if full:
            selected = np.flatnonzero(self.rows["key"]).astype(np.int32)
        return {"slots": selected, "rows": take_rows(slots.rows, selected)}

    def load(self, changes: list[Change]) -> None:
        used_count = 1 + max(int(change["slots"].max(initial=0)) for change in changes)
        capacity = max(_MIN_CAPACITY, 1 << used_count.bit_length())
        slots = self.slots = Slots(self.dtypes["rows"], capacity, self._keyed)
        rows = view_as_opaque(slots.rows)
        for change in changes:
            rows[change["slots"]] = view_as_opaque(change["rows"])
        free_slots = np.flatnonzero(slots.keys[:used_count] == 0)[:0:-1]
        rows[free_slots] = rows[0]  # a deleted row may have been given an added column's default
        slots.free_slots[: len(free_slots)] = free_slots
        slots.counts[:] = used_count, len(free_slots), 0
        _build_index(slots.untyped)


@compile_table_kernel
def get_slot_count(table: Slots) -> int:
    """Return one more than the highest slot ever used."""
    return table.counts[_USED]  # type: ignore[no-any-return]


@compile_table_kernel
def mark_dirty(table: Slots, slot: int) -> None:
    """Include the row in the next incremental checkpoint."""
    if not table.is_dirty[slot]:
        table.is_dirty[slot] = True
        table.dirty_slots[table.counts[_DIRTY]] = slot
        table.counts[_DIRTY] += 1


@compile_table_kernel
def allocate_slot(table: Slots, key: Key) -> int:
    """Return the slot of a new, zeroed, dirty row. The caller must have reserved capacity."""
    if table.counts[_FREE]:
        table.counts[_FREE] -= 1
        slot = table.free_slots[table.counts[_FREE]]
    else:
        slot = table.counts[_USED]
        table.counts[_USED] += 1
    table.keys[slot] = key
    mark_dirty(table, slot)
    return int(slot)


@compile_table_kernel
def release_slot(table: Slots, slot: int) -> None:
    """Zero and free a slot from `allocate_slot`."""
    row_size = table.keys.strides[0]
    copy_bytes(table.row_bytes, slot * row_size, table.row_bytes, 0, row_size)
    table.free_slots[table.counts[_FREE]] = slot
    table.counts[_FREE] += 1
    mark_dirty(table, slot)


@compile_table_kernel
def find_slot(table: Slots, key: Key) -> int:
    """Return the slot of a row with `key`, or 0."""
    return find_next_slot(table, key, 0)


@compile_table_kernel
def find_next_slot(table: Slots, key: Key, previous_slot: int) -> int:
    """Among rows that share `key`, return the slot that follows `previous_slot`, or 0."""
    mask = len(table.hash_index) - 1
    index = key & mask
    while True:
        slot: int = table.hash_index[index] & mask
        tag_matches = table.hash_index[index] - slot == _compute_tag(key, mask)
        if slot == 0 or (tag_matches and previous_slot == 0 and table.keys[slot] == key):
            return slot
        if slot == previous_slot:
            previous_slot = 0
        index = (index + 1) & mask


@compile_table_kernel
def prefetch_rows(table: Slots, index_key: Key, row_key: Key) -> None:
    """Prefetch the index entry of `index_key` and the row of `row_key`, ahead of `find_slot`.

    Pass each key first as `index_key` and some iterations later as `row_key`.
    """
    mask = len(table.hash_index) - 1
    prefetch(table.hash_index, index_key & mask)
    prefetch(table.row_bytes, (table.hash_index[row_key & mask] & mask) * table.keys.strides[0])


@compile_table_kernel
def insert_row(table: Slots, key: Key) -> int:
    """Return the slot of a new, zeroed, dirty and indexed row. `key` must be a nonzero hash."""
    slot = allocate_slot(table, key)
    _add_index_entry(table, slot)
    return slot


@compile_table_kernel
def find_or_insert_row(table: Slots, key: Key) -> int:
    """Return the slot of the row with `key`, inserting it if absent, and mark it dirty."""
    slot = find_slot(table, key)
    if slot == 0:
        return insert_row(table, key)
    mark_dirty(table, slot)
    return slot


@compile_table_kernel
def delete_row(table: Slots, slot: int) -> None:
    """Delete a row from `insert_row`, by backward shift (Knuth, TAOCP 6.4, algorithm R)."""
    mask = len(table.hash_index) - 1
    gap = table.keys[slot] & mask
    while table.hash_index[gap] & mask != slot:
        gap = (gap + 1) & mask
    index = (gap + 1) & mask
    while table.hash_index[index]:
        home_index = table.keys[table.hash_index[index] & mask] & mask
        if (index - home_index) & mask >= (index - gap) & mask:
            table.hash_index[gap] = table.hash_index[index]
            gap = index
        index = (index + 1) & mask
    table.hash_index[gap] = 0
    release_slot(table, slot)


@compile_table_kernel
def _add_index_entry(table: Slots, slot: int) -> None:
    mask = len(table.hash_index) - 1
    index = table.keys[slot] & mask
    while table.hash_index[index]:
        index = (index + 1) & mask
    table.hash_index[index] = _compute_tag(table.keys[slot], mask) + slot


@compile_table_kernel
def _compute_tag(key: Key, mask: int) -> int:
    return key >> 32 & 0x7FFFFFFF & ~mask


@compile_table_kernel
def _build_index(table: Slots) -> None:
    if len(table.hash_index):
        for slot in range(1, get_slot_count(table)):
            if table.keys[slot]:
                _add_index_entry(table, slot)


@compile_table_kernel
def _delete_all(table: Slots) -> None:
    for slot in range(1, get_slot_count(table)):
        if table.keys[slot] and len(table.hash_index):
            delete_row(table, slot)
        elif table.keys[slot]:
            release_slot(table, slot)
    table.counts[_USED], table.counts[_FREE] = 1, 0


@compile_table_kernel
def _replace_keys_with_slots(table: Slots, keys: NDArray[np.int64]) -> None:
    for index in range(len(keys)):
        keys[index] = find_slot(table, keys[index])
