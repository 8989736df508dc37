"""What runs a network. The CPU and CUDA runtimes pass the same contract tests."""

from typing import Any, Protocol

import numpy as np

from wsiseg.geometry import Array

# A numpy array or a torch tensor, whichever the runtime keeps on its device.
Tensor = Any


class Runtime(Protocol):
    batch_size: int
    # numpy or torch. Code that blends uses only what the two have in common.
    xp: Any

    def run(self, windows: Array) -> dict[str, Tensor]:
        """From (N, H, W, 3) uint8 RGB to float32 (N, channels, h, w) outputs.

        There is always `probabilities`. A hybrid ensemble adds `members` and `features`, and
        `boundary` if it learned one.
        """

    def zeros(self, shape: tuple[int, ...]) -> Tensor: ...

    def to_device(self, array: Array) -> Tensor: ...

    def to_numpy(self, tensor: Tensor) -> Array: ...


def run_with_flips(runtime: Runtime, windows: Array) -> dict[str, Tensor]:
    """Test-time augmentation: the mean answer over the four turns and their mirror images."""
    outputs, xp = runtime.run(windows), runtime.xp
    views = [(turns, mirrored) for turns in range(4) for mirrored in (False, True)][1:]
    for seen, (turns, mirrored) in enumerate(views, start=2):
        view = np.rot90(windows[:, :, ::-1] if mirrored else windows, turns, (1, 2))
        answers = runtime.run(np.ascontiguousarray(view))
        # Features stay those of the plain view, which the model's statistics describe.
        for name in outputs.keys() - {"features"}:
            answer = xp.rot90(answers[name], -turns, (2, 3))
            answer = xp.flip(answer, (3,)) if mirrored else answer
            outputs[name] += (answer - outputs[name]) / seen
    return outputs
