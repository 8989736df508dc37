import signal

import pytest

from wsiseg.cluster.interrupts import uninterrupted


def test_ctrl_c_arrives_once_the_call_is_over():
    before, finished = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            signal.raise_signal(signal.SIGINT)
            finished.append(True)
    finally:
        signal.signal(signal.SIGINT, before)
    assert finished == [True]
