"""What runs a network. The CPU and CUDA runtimes pass the same contract tests."""

from typing import Protocol

import numpy as np

from wsiseg.geometry import Array


class Runtime(Protocol):
    batch_size: int

    def run(self, windows: Array) -> dict[str, Array]:
        """From (N, H, W, 3) uint8 RGB to float32 (N, channels, h, w) outputs, the caller's to keep.

        They have the names in the card's `output_names`.
        """


def run_with_flips(runtime: Runtime, windows: Array) -> dict[str, Array]:
    """Test-time augmentation: the mean answer over the four turns and their mirror images."""
    outputs = runtime.run(windows)
    views = [(turns, mirrored) for turns in range(4) for mirrored in (False, True)][1:]
    for seen, (turns, mirrored) in enumerate(views, start=2):
        answers = runtime.run(np.rot90(windows[:, :, ::-1] if mirrored else windows, turns, (1, 2)))
        # Features stay those of the plain view, which the model's statistics describe.
        for name in outputs.keys() - {"features"}:
            answer = np.rot90(answers[name], -turns, (2, 3))
            outputs[name] += ((answer[..., ::-1] if mirrored else answer) - outputs[name]) / seen
    return outputs
