"""The table of functions from which the model derives its layouts."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from jumpswitch.engines.model.function_table import RECORD, list_records

TEXT = 0xFFFFFFFF81000000


def create_symbols(names, stride, **markers):
    """Return the symbols of functions `names`, which are `stride` bytes apart."""
    functions = [(TEXT + stride * index, name, stride) for index, name in enumerate(names, 1)]
    end = TEXT + stride * (len(names) + 1)
    addresses = {"_stext": TEXT, "_etext": end} | markers
    return SimpleNamespace(addresses=addresses, sized_symbols=[*functions, (end + 64, "data", 8)])


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.sampled_from(["a", "b", "a.llvm.1", "c.cold"]), min_size=8, max_size=40))
def test_hashes_are_distinct_and_independent_of_addresses(names):
    dense, sparse = (list(list_records(create_symbols(names, stride))) for stride in (48, 192))
    hashes = [record[1] for record in dense]
    assert hashes == [record[1] for record in sparse]
    assert len(set(hashes)) == len(hashes) == len(names) + 2
    assert [RECORD.unpack(RECORD.pack(*record)) for record in dense] == sorted(dense)
    assert (dense[1][2], sparse[1][2], dense[-1][2]) == (16, 64, 0)


def test_link_time_suffix_is_ignored():
    first, second = (list_records(create_symbols([f"f.llvm.{n}"], 16)) for n in (12, 345))
    assert list(first) == list(second)


def test_thunks_form_one_group_that_keeps_its_line_offset():
    markers = {"__indirect_thunk_start": TEXT + 3 * 48, "__indirect_thunk_end": TEXT + 6 * 48}
    records = list_records(create_symbols(list("abcdefgh"), 48, **markers))
    summary = [((start - TEXT) // 48, align, starts) for start, _, align, starts in records]
    assert summary[2:6] == [(2, 16, False), (3, 64, True), (6, 16, True), (7, 16, False)]
