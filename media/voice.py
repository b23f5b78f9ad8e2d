"""Finds the speech in a sound, and packs it into windows that Whisper can take.

Whisper makes words up for silence and music, so it gets neither. Silero's detector tells them from a voice.
"""

import collections
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.commands import pip_command
from ..core.errors import EngineUnavailableError
from .sound import RATE, Samples

_TICK_SAMPLES = 512  # what the detector takes at a time
TICK_SECONDS = _TICK_SAMPLES / RATE
_VOICE_BEGINS = 0.5  # the detector's probability
_VOICE_ENDS = 0.35
_MARGIN_TICKS = 10  # kept on each side of a voice, for soft beginnings and endings
_LEAST_VOICED_TICKS = 5  # less is a click or a cough
_WINDOW_TICKS = int(29.5 / TICK_SECONDS)  # Whisper takes 30 s
_PAUSE_WEIGHTS = (0.7, 1.0)  # of a pause at the start and at the end of a window, so that windows are well filled


class Tick(NamedTuple):
    number: int  # from the start of the sound
    voice: float
    samples: Samples


@dataclass(frozen=True)
class Window:
    """Stretches of speech, one after another, without what lay between them."""

    ticks: Sequence[Tick]

    @property
    def samples(self) -> Samples:
        return np.concatenate([tick.samples for tick in self.ticks])

    @property
    def seconds(self) -> float:
        return len(self.ticks) * TICK_SECONDS

    @property
    def end(self) -> float:
        return (self.ticks[-1].number + 1) * TICK_SECONDS

    def in_the_sound(self, start: float, end: float) -> tuple[float, float]:
        """A word's times. The model counts a pause to the word beside it, so this is its longest voiced stretch."""
        first = min(int(start / TICK_SECONDS), len(self.ticks) - 1)
        ticks = self.ticks[first : max(round(end / TICK_SECONDS), first + 1)]
        stretches: list[list[int]] = []
        for number in (tick.number for tick in ticks if tick.voice >= _VOICE_ENDS):
            if not stretches or number - stretches[-1][-1] > _MARGIN_TICKS // 2:
                stretches.append([])
            stretches[-1].append(number)
        longest = max(stretches, key=len, default=[ticks[-1].number])
        return longest[0] * TICK_SECONDS, (longest[-1] + 1) * TICK_SECONDS


def windows_of(blocks: Iterable[Samples]) -> Iterator[Window]:
    waiting: list[Tick] = []
    for tick in _near_a_voice(_ticks(blocks)):
        waiting.append(tick)
        if len(waiting) == _WINDOW_TICKS:
            cut = _best_cut(waiting)
            yield from _if_voiced(waiting[:cut])
            del waiting[:cut]
    yield from _if_voiced(waiting)


def _if_voiced(ticks: list[Tick]) -> Iterator[Window]:
    if any(tick.voice >= _VOICE_BEGINS for tick in ticks):
        yield Window(tuple(ticks))


def _ticks(blocks: Iterable[Samples]) -> Iterator[Tick]:
    detect = None
    left: Samples = np.zeros(0, np.float32)
    number = 0
    for block in blocks:
        samples = np.concatenate([left, block])
        whole = len(samples) - len(samples) % _TICK_SAMPLES
        left = samples[whole:]
        for piece in samples[:whole].reshape(-1, _TICK_SAMPLES):
            if piece.any():
                detect = detect or _detector()
            yield Tick(number, detect(piece) if detect else 0.0, piece.copy())  # a view would hold its whole block
            number += 1


def _detector() -> Callable[[Samples], float]:
    """A new one for each sound, since it remembers what it has heard."""
    import torch

    threads = torch.get_num_threads()
    try:
        import silero_vad
    except ImportError as error:
        raise EngineUnavailableError(f"Finding speech needs: {pip_command('silero-vad')}") from error
    finally:
        torch.set_num_threads(threads)  # importing it leaves all of ComfyUI with one
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the older calls that it loads itself with
        model = silero_vad.load_silero_vad()

    def detect(samples: Samples) -> float:
        with torch.inference_mode():
            return float(model(torch.from_numpy(samples), RATE))

    return detect


def _near_a_voice(ticks: Iterable[Tick]) -> Iterator[Tick]:
    before: collections.deque[Tick] = collections.deque(maxlen=_MARGIN_TICKS)
    held: list[Tick] = []  # until there is enough of a voice in them
    voiced = 0
    quiet = 0
    for tick in ticks:
        if not voiced and tick.voice < _VOICE_BEGINS:
            before.append(tick)
            continue
        held += [*before, tick]
        before.clear()
        quiet = quiet + 1 if tick.voice < _VOICE_ENDS else 0
        voiced += not quiet
        if voiced >= _LEAST_VOICED_TICKS:
            yield from held
            held = []
        if quiet == _MARGIN_TICKS:
            before.extend(held)
            held = []
            voiced = 0


def _best_cut(ticks: Sequence[Tick]) -> int:
    """The middle of the longest pause in the later half, or else the moment that is least like a voice."""
    half = len(ticks) // 2
    weights = np.linspace(*_PAUSE_WEIGHTS, len(ticks))
    pauses = {}
    last_voiced = None
    for at, tick in enumerate(ticks):
        if tick.voice >= _VOICE_ENDS:
            if last_voiced is not None and at > max(last_voiced + 1, half):
                pauses[(last_voiced + at + 1) // 2] = (tick.number - ticks[last_voiced].number) * weights[at]
            last_voiced = at
    if pauses:
        return max(pauses, key=pauses.__getitem__)
    return min(range(half, len(ticks)), key=lambda at: ticks[at].voice)
