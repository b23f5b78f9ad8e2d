"""Where one shot of a video ends and the next begins.

FFmpeg's scene score finds the frames that differ suddenly from the one before. So does a flash, a jerky pan or the
start of a quick fade. Such a frame is no cut if the same scene shows on both sides of it.
"""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

_WIDTH = 64
_HEIGHT = 48
_LEAST_SCENE_SCORE = 0.06  # low, for cuts between dark shots
_NEAR_SECONDS = 0.3  # a flash is over within this
_MOST_COMPARED = 4  # frames on each side
_FLAT_BELOW = 0.6  # of 255: the mean step between neighbouring pixels, in a frame that shows no shapes
_SAME_COLOUR_BELOW = 8  # a mean difference between pixels, of 255
_SAME_SCENE_FROM = 0.55  # the correlation of two frames' edges, where they fit best
_SAME_COLOURS_FROM = 0.8  # the share of two frames that has the same colours
_LONGEST_HOLD_SECONDS = 0.2  # the longest that animation holds a drawing within a movement
_HELD_BELOW = 0.5  # the mean difference, of 255, between two frames of one held drawing
_MOST_SHIFT = 0.4  # the share of a side by which a pan may move the scene
_GOES_ON_FROM = 0.6  # the share of a jump that, repeated in the next frame, marks a movement or a fade


class TimedFrame(NamedTuple):
    seconds: float
    frame: "av.VideoFrame"


@dataclass(frozen=True)
class _SmallFrame:
    """A frame reduced for comparing, and whether FFmpeg found it to differ suddenly from the one before."""

    seconds: float
    pixels: NDArray[np.float32]
    is_sudden: bool

    def difference(self, other: "_SmallFrame") -> float:
        return float(np.abs(self.pixels - other.pixels).mean())

    @property
    def edges(self) -> NDArray[np.float32]:
        """The gradients across and down. Unlike pixels, they differ between scenes that share a sky and a ground."""
        return np.stack(np.gradient(self.pixels.mean(axis=2)))

    @property
    def colours(self) -> NDArray[np.float64]:
        """The share of the frame in each of 64 colours."""
        bins = (self.pixels // 64).astype(int) @ (16, 4, 1)
        return np.asarray(np.bincount(bins.ravel(), minlength=64) / bins.size, np.float64)

    @property
    def is_flat(self) -> bool:
        return bool(np.abs(self.edges).mean() < _FLAT_BELOW)


def cuts_in(frames: Iterable[TimedFrame]) -> Iterator[float]:
    """Yields the time of the first frame of each shot but the first."""
    recent: collections.deque[_SmallFrame] = collections.deque()
    undecided: collections.deque[_SmallFrame] = collections.deque()
    for frame in _small_frames(frames):
        while undecided and frame.seconds > undecided[0].seconds + _NEAR_SECONDS:
            yield from _if_a_cut(undecided.popleft(), [*recent, frame])
        recent.append(frame)
        if frame.is_sudden and len(recent) > 1:
            undecided.append(frame)
        while len(recent) > 3 and recent[2].seconds < frame.seconds - 2 * _NEAR_SECONDS:
            recent.popleft()
    for frame in undecided:
        yield from _if_a_cut(frame, recent)


def _small_frames(frames: Iterable[TimedFrame]) -> Iterator[_SmallFrame]:
    graph = av.filter.Graph()
    source = graph.add_buffer(width=_WIDTH, height=_HEIGHT, format=av.VideoFormat("rgb24"), time_base=Fraction(1))
    graph.link_nodes(
        source, graph.add("select", f"gt(scene,{_LEAST_SCENE_SCORE})"), graph.add("buffersink")
    ).configure()
    for number, (seconds, frame) in enumerate(frames):
        pixels = frame.to_ndarray(width=_WIDTH, height=_HEIGHT, format="rgb24", interpolation="AREA")
        small = av.VideoFrame.from_ndarray(np.asarray(pixels, np.uint8), "rgb24")
        small.pts = number
        graph.push(small)
        yield _SmallFrame(seconds, pixels.astype(np.float32), is_sudden=_has_a_frame(graph))


def _has_a_frame(graph: "av.filter.Graph") -> bool:
    try:
        graph.pull()
    except av.BlockingIOError:
        return False
    return True


def _if_a_cut(sudden: _SmallFrame, around: Sequence[_SmallFrame]) -> Iterator[float]:
    at = next(at for at, frame in enumerate(around) if frame is sudden)
    before = _near(list(around)[:at][::-1])
    after = _near(list(around)[at:])
    if _is_gradual(before, after) or _is_a_held_movement(list(around), at):
        return
    if not any(itertools.starmap(_is_the_same_scene, itertools.product(before, after))):
        yield sudden.seconds


def _near(frames: Sequence[_SmallFrame]) -> list[_SmallFrame]:
    """Picks the two nearest frames, and a few more from within a flash's time."""
    further = [frame for frame in frames[2:] if abs(frame.seconds - frames[0].seconds) <= _NEAR_SECONDS]
    return [*frames[:2], *further[:: -max(len(further) // (_MOST_COMPARED - 1), 1)]]


def _is_gradual(before: Sequence[_SmallFrame], after: Sequence[_SmallFrame]) -> bool:
    """Detects a fade from or to a plain colour, or a movement that is as fast on both sides."""
    change = _GOES_ON_FROM * before[0].difference(after[0])
    has_begun = len(before) > 1 and before[1].difference(before[0]) > change
    goes_on = len(after) > 1 and after[0].difference(after[1]) > change
    return (goes_on and before[0].is_flat) or (has_begun and after[0].is_flat) or (has_begun and goes_on)


def _is_a_held_movement(frames: Sequence[_SmallFrame], at: int) -> bool:
    """Detects a quick turn in animation, which holds each drawing: several jumps, in the same colours."""
    before, sudden = frames[at - 1 : at + 1]
    steps = [
        one.difference(other)
        for one, other in itertools.pairwise(frames)
        if other is not sudden and abs(other.seconds - sudden.seconds) <= _LONGEST_HOLD_SECONDS
    ]
    change = before.difference(sudden)
    is_held = min(steps, default=change) < _HELD_BELOW
    jumps_again = max(steps, default=0) > _GOES_ON_FROM * change
    return is_held and jumps_again and np.minimum(before.colours, sudden.colours).sum() >= _SAME_COLOURS_FROM


def _is_the_same_scene(one: _SmallFrame, other: _SmallFrame) -> bool:
    if one.is_flat or other.is_flat:
        return one.difference(other) < _SAME_COLOUR_BELOW
    return _best_correlation(one.edges, other.edges) >= _SAME_SCENE_FROM


def _best_correlation(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    """Returns the best correlation over the shifts that a pan makes, each counting only what both frames show."""
    size = (2 * _HEIGHT, 2 * _WIDTH)

    def shifted_sums(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        products = np.fft.rfft2(first, size) * np.conj(np.fft.rfft2(second, size))
        centred = np.fft.fftshift(np.fft.irfft2(products.sum(axis=0), size))
        down, across = (int(_MOST_SHIFT * side) for side in (_HEIGHT, _WIDTH))
        return centred[_HEIGHT - down : _HEIGHT + down, _WIDTH - across : _WIDTH + across]

    everywhere = np.ones_like(one)
    energies = shifted_sums(one**2, everywhere) * shifted_sums(everywhere, other**2)
    least = 0.1 * float((one**2).sum() * (other**2).sum())  # a floor, or two lone edges would pass for a match
    return float((shifted_sums(one, other) / np.sqrt(np.maximum(energies, least))).max())
