"""When each of Whisper's tokens is spoken, from where its decoder looks in the sound."""

import numpy as np
import torch
from numpy.typing import NDArray

FRAME_SECONDS = 0.02
_SMOOTHED_FRAMES = 7


def starts_of_tokens(attention: torch.Tensor) -> list[float]:
    """Return each token's start in seconds. `attention` is indexed by head, token and frame."""
    weights = attention.float().cpu()
    weights = weights / weights.sum(dim=-1, keepdim=True).clamp_min(1e-9)
    deviation, mean = torch.std_mean(weights, dim=1, keepdim=True, correction=0)
    weights = (weights - mean) / deviation.clamp_min(1e-9)
    margin = _SMOOTHED_FRAMES // 2
    padded = torch.nn.functional.pad(weights, (margin, margin), mode="replicate")
    smooth = padded.unfold(-1, _SMOOTHED_FRAMES, 1).median(dim=-1).values
    return [frame * FRAME_SECONDS for frame in _first_frames(smooth.mean(dim=0).numpy())]


def _first_frames(merit: NDArray[np.float32]) -> list[int]:
    """Return each token's first frame. Frames go to the tokens in order, so that their merits add up to the most."""
    tokens, frames = merit.shape
    if tokens > frames:
        return [token * frames // tokens for token in range(tokens)]
    best = np.full(tokens, -np.inf)
    best[0] = merit[0, 0]
    has_moved_on = np.zeros((frames, tokens), bool)
    for frame in range(1, frames):
        from_the_last = np.concatenate([[-np.inf], best[:-1]])
        has_moved_on[frame] = from_the_last > best
        best = np.maximum(best, from_the_last) + merit[:, frame]
    firsts = [0] * tokens
    token = tokens - 1
    for frame in range(frames - 1, 0, -1):
        if has_moved_on[frame, token]:
            firsts[token] = frame
            token -= 1
    return firsts
