import threading
from itertools import count, islice

import pytest

from wsiseg.threads import in_threads, using_cores


def test_results_keep_their_order_and_do_not_pile_up():
    endless = count()
    assert list(islice(in_threads(lambda n: -n, endless), 50)) == [-n for n in range(50)]
    assert next(endless) < 60


def test_one_core_means_this_thread():
    with using_cores(1):
        assert set(in_threads(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_an_error_reaches_the_reader():
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda n: 1 / n, [2, 1, 0, 1]))
