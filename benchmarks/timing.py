"""Times a whole command, and follows the memory of all its processes together."""

import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryFile
from threading import Event

import numpy as np
import psutil

GIB = 2**30
WSISEG = [sys.executable, "-m", "wsiseg"]


def run_wsiseg(*arguments):
    return run_timed([*WSISEG, *arguments])


def run_timed(command):
    """Seconds, and the peak of summed resident memory in GiB. Shared pages count each time."""
    started = time.perf_counter()
    with TemporaryFile() as said:
        process = psutil.Popen(list(map(str, command)), stdout=said, stderr=said)
        ended = Event()
        watcher = ThreadPoolExecutor(1).submit(_peak_bytes, process, ended)
        process.wait()
        seconds = time.perf_counter() - started
        ended.set()
        if process.returncode:
            said.seek(0)
            raise SystemExit(f"{command} failed: {said.read().decode()[-2000:]}")
    return seconds, watcher.result() / GIB


def medians(work, commands, repeats):
    """In turn, so that a slow spell of the machine falls on all alike.

    Each command writes to the folder in `work` that has its name.
    """
    runs = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            shutil.rmtree(work / name, ignore_errors=True)
            runs[name].append(run_timed(command))
    for name, each in runs.items():
        print(f"  {name}:", *(f"{seconds:.1f} s" for seconds, _ in each))
    return {name: np.median(each, axis=0) for name, each in runs.items()}


def _peak_bytes(process, ended):
    peak = 0
    while not ended.wait(0.2):
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
    return peak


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
