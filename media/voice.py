"""Finds the speech in a sound, and packs it into windows that Whisper can take.

Whisper makes words up for silence and music, so it gets neither. Silero's detector tells them from a voice.
"""

import collections
import contextlib
import importlib.resources
import io
import itertools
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
# The sound kept on each side of a voice. The detector can lose an unusual voice for seconds, mid-sentence.
_MARGIN_TICKS = int(2 / TICK_SECONDS)
_PAUSE_TICKS = 16  # a short pause between sentences
_GAP_TICKS = 5  # the longest silence within a word
_WORD_TICKS = 10
_LEAST_VOICED_TICKS = 5  # less is a click or a cough
_NEAR_A_WORD_TICKS = 10
# The least voice that counts as missed; less is a breath, or a word's uncertain time.
_LEAST_UNHEARD_TICKS = int(1 / TICK_SECONDS)
_WINDOW_TICKS = int(29.5 / TICK_SECONDS)  # Whisper takes 30 s
# The cost of a cut in the middle of a window. It falls to nothing at the end, so that windows are well filled.
_EARLY_CUT_COST = 0.05


class Tick(NamedTuple):
    """The samples that the detector takes at a time, with its probability that they hold a voice."""

    number: int  # the tick's place from the start of the sound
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

    @property
    def voiced_seconds(self) -> float:
        return sum(tick.voice >= _VOICE_BEGINS for tick in self.ticks) * TICK_SECONDS

    def without(self, heard: Sequence[tuple[float, float]]) -> "Window | None":
        """Gives the longer stretches of a voice that lie outside these times of the sound, if there are any."""
        covered = {
            number
            for start, end in heard
            for number in range(int(start / TICK_SECONDS), int(end / TICK_SECONDS) + _NEAR_A_WORD_TICKS)
        }
        left = []
        for is_covered, stretch in itertools.groupby(self.ticks, lambda tick: tick.number in covered):
            ticks = list(stretch)
            if not is_covered and sum(tick.voice >= _VOICE_BEGINS for tick in ticks) >= _LEAST_UNHEARD_TICKS:
                left += ticks
        return Window(tuple(left)) if left else None

    def in_the_sound(self, start: float, end: float) -> tuple[float, float]:
        """Maps a word's times to the sound's clock.

        It takes the word's longest voiced stretch, since the model counts a pause to the word beside it.
        """
        first = min(int(start / TICK_SECONDS), len(self.ticks) - 1)
        ticks = self.ticks[first : max(round(end / TICK_SECONDS), first + 1)]
        stretches: list[list[int]] = []
        for number in (tick.number for tick in ticks if tick.voice >= _VOICE_ENDS):
            if not stretches or number - stretches[-1][-1] > _GAP_TICKS:
                stretches.append([])
            stretches[-1].append(number)
        longest = max(stretches, key=len, default=[tick.number for tick in ticks[-_WORD_TICKS:]])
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
    numbers = itertools.count()
    for block in blocks:
        samples = np.concatenate([left, block])
        whole = len(samples) - len(samples) % _TICK_SAMPLES
        left = samples[whole:]
        pieces = samples[:whole].reshape(-1, _TICK_SAMPLES)
        if pieces.any():
            detect = detect or _detector()
        for piece, voice in zip(pieces, detect(pieces) if detect else itertools.repeat(0.0), strict=False):
            yield Tick(next(numbers), voice, piece.copy())  # a view would hold its whole block


def _detector() -> Callable[[Samples], list[float]]:
    """Loads a detector. Each sound needs a new one, since it remembers what it has heard."""
    import torch

    with _on_one_thread(), warnings.catch_warnings():  # importing Silero would leave all of ComfyUI with one thread
        warnings.simplefilter("ignore")  # torch warns of the older calls that load the model
        try:
            weights = importlib.resources.files("silero_vad.data").joinpath("silero_vad.jit").read_bytes()
        except ImportError as error:
            raise EngineUnavailableError(f"Finding speech needs: {pip_command('silero-vad')}") from error
        model = torch.jit.load(io.BytesIO(weights)).eval()  # on Windows, torch cannot open a path with an accent

    def detect(pieces: Samples) -> list[float]:
        with _on_one_thread(), torch.inference_mode():
            return [float(model(piece, RATE)) for piece in torch.from_numpy(pieces)]

    return detect


@contextlib.contextmanager
def _on_one_thread() -> Iterator[None]:
    """Limits torch to one thread. The detector's steps are tiny: with more, it and the engine wait for each other."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _near_a_voice(ticks: Iterable[Tick]) -> Iterator[Tick]:
    before: collections.deque[Tick] = collections.deque(maxlen=_MARGIN_TICKS)
    held: list[Tick] = []  # ticks held back until there is enough of a voice in them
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
    """Picks a cut in the later half: where sound was left out, or else the quietest pause, least like a voice."""
    half = len(ticks) // 2
    if joins := [at for at in range(half, len(ticks)) if ticks[at].number > ticks[at - 1].number + 1]:
        return joins[-1]
    loudness = np.array([tick.samples.std() for tick in ticks[half:]])
    voice = np.array([tick.voice for tick in ticks[half:]])
    each = voice + loudness / max(loudness.mean(), np.finfo(np.float32).tiny)
    costs = np.convolve(each, np.full(_PAUSE_TICKS, 1 / _PAUSE_TICKS), "valid")
    costs += np.linspace(_EARLY_CUT_COST, 0, len(costs))
    return half + int(costs.argmin()) + _PAUSE_TICKS // 2
