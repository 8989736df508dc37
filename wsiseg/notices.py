"""What a run tells its user, besides errors."""

import logging
from collections.abc import Sequence

# The log level for how an input was understood. Commands show it, though nothing is wrong.
NOTICE = logging.INFO + 5
logging.addLevelName(NOTICE, "NOTICE")
MOST_NAMED = 5


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
