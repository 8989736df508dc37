"""The contract that every method must keep, as a check for your own tests."""

from wsiseg.testing.contract import check_method

__all__ = ["check_method"]
