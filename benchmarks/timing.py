"""Times a whole command, and follows the memory of all its processes together."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

GIB = 2**30


def run_wsiseg(*arguments):
    """Seconds, and the peak of summed resident memory in GiB. Shared pages count each time."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "wsiseg", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"wsiseg ended with status {process.returncode}")
    return time.perf_counter() - started, peak / GIB


def seconds_each(call, count):
    call()
    started = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - started) / count


def cpu_seconds(function, *arguments):
    """What a call returns, and this process's CPU time for it."""
    started = time.process_time()
    return function(*arguments), time.process_time() - started
