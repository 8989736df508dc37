"""One window of `colon` on all cores: the tuned path against torch eager and ONNX Runtime.

python -m benchmarks.window
"""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
from dask.system import CPU_COUNT

import wsiseg
from benchmarks.timing import seconds_each
from wsiseg.models.cpu import CpuRuntime
from wsiseg.training.scores import as_batch

ROUNDS = 3
WINDOWS = 10


def on_every_core(call, count):
    """Seconds a call, with one running on each core as the workers do."""
    ready = Barrier(CPU_COUNT)

    def loop(_):
        call()
        ready.wait()
        started = time.perf_counter()
        for _ in range(count):
            call()
        return time.perf_counter() - started

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return max(pool.map(loop, range(CPU_COUNT))) / count / CPU_COUNT


def random_window(model):
    return np.random.default_rng(0).integers(
        256, size=(1, *[model.card.window_px] * 2, 3), dtype=np.uint8
    )


def bare_seconds(model, precision="int8", count=WINDOWS):
    runtime, window = CpuRuntime(model.graph(precision), model.card), random_window(model)
    return on_every_core(lambda: runtime.run(window), count)


def main():
    import onnxruntime
    import torch

    from wsiseg.models.cuda import load_ensemble

    model = wsiseg.load_model("colon")
    window = random_window(model)
    batch = np.ascontiguousarray(as_batch(window))
    ensemble = load_ensemble(model).to(memory_format=torch.contiguous_format).requires_grad_(False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.graph("int8"), options)
    timers = {
        "torch eager": lambda: seconds_each(lambda: ensemble(torch.from_numpy(batch)), WINDOWS),
        "OpenVINO fp32": lambda: bare_seconds(model, "fp32"),
        "ONNX Runtime int8": lambda: on_every_core(
            lambda: session.run(None, {"rgb": batch}), WINDOWS
        ),
        "OpenVINO int8 (default)": lambda: bare_seconds(model),
    }
    medians = np.median([[timer() for timer in timers.values()] for _ in range(ROUNDS)], axis=0)
    for name, seconds in zip(timers, medians, strict=True):
        print(f"{name:26}{seconds * 1000:8.1f} ms a window{medians[0] / seconds:9.2f}x torch eager")


if __name__ == "__main__":
    main()
