from hypothesis import given
from hypothesis import strategies as st

from wsiseg.engine.sharing import in_working_order


@given(st.lists(st.integers(1, 9), max_size=90), st.integers(1, 6))
def test_the_working_order_holds_every_group_once(weights, workers):
    ordered = in_working_order(list(range(len(weights))), weights.__getitem__, workers)
    assert sorted(ordered) == list(range(len(weights)))


def test_neighbours_go_out_apart_and_the_lightest_last():
    ordered = in_working_order(list(range(16)), lambda n: n if n < 4 else 9, workers=2)
    assert ordered == [4, 7, 10, 13, 5, 8, 11, 14, 6, 9, 12, 15, 3, 2, 1, 0]
