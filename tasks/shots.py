"""LLM Split Shots' work: a video's cuts, as clips within a least and a greatest length."""

import bisect
import collections
import contextlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from ..core.errors import InputError
from ..core.events import Progress
from ..core.options import ShotOptions
from ..core.values import clock
from ..core.watcher import Watcher
from ..media.containers import Trim, open_media, origin_of, video_stream
from ..media.cuts import TimedFrame, cuts_in
from ..media.damage import Gap, described, require_none, within
from ..media.sound import NoSoundError, Soundtrack
from ..media.video import FrameReader

_ROUNDING_SECONDS = 1e-3  # Matroska's times are whole milliseconds
_MOST_NAMED = 12


@dataclass(frozen=True)
class Shot:
    start: float
    end: float  # where the next frame would show


@dataclass(frozen=True)
class Splitting:
    shots: Sequence[Shot]
    too_short: Sequence[Shot]
    cuts: int
    options: ShotOptions
    origin: float = 0.0  # what a trim has to add to these times
    damage: str = ""  # names what could not be read, and is in no clip

    def times_json(self) -> str:
        return json.dumps([{"start": round(shot.start, 6), "end": round(shot.end, 6)} for shot in self.shots])

    def summary(self) -> str:
        lines = [f"Cuts: {self.cuts}. Clips: {len(self.shots)}."]
        lines += [f"{self.damage} The clips leave that out."] if self.damage else []
        if self.too_short:
            times = ", ".join(clock(shot.start) for shot in self.too_short[:_MOST_NAMED])
            more = " and later" if len(self.too_short) > _MOST_NAMED else ""
            least = self.options.min_seconds
            lines.append(f"Left out as shorter than min_seconds, {least:g} ({len(self.too_short)}): at {times}{more}.")
        return "\n".join(lines)

    def lines(self) -> list[str]:
        return [f"{number}: {shot.start:.2f} to {shot.end:.2f} s" for number, shot in enumerate(self.shots, 1)]


def split_file(source: Path | BinaryIO, name: str, trim: Trim, options: ShotOptions, watcher: Watcher) -> Splitting:
    """Splits a video file at its cuts. Times count from the start of the trim."""
    gaps: list[Gap] = []
    with contextlib.suppress(NoSoundError):
        collections.deque(Soundtrack(source, name, trim).readable_blocks(watcher, gaps), maxlen=0)
    with open_media(source, name) as container:
        reader = FrameReader(container, video_stream(container, name), watcher)
        start, seconds = reader.span(trim, name)
        frames = (TimedFrame(at - start, frame) for at, frame in reader.frames_between(start, start + seconds))
        times, cuts = _watched(frames, seconds, watcher)
        gaps = within([*gaps, *reader.gaps_in(start, trim)], 0, math.inf)
        origin = 0 if trim[0] else origin_of(container)
    splitting = _splitting(times, cuts, seconds, options, gaps)
    if not splitting.shots and not splitting.too_short:
        require_none(gaps, name)
        raise InputError(f"{name} has no frames.")
    return replace(splitting, origin=origin, damage=described(gaps, name) if gaps else "")


def split_frames(frames: Iterable[TimedFrame], seconds: float, options: ShotOptions, watcher: Watcher) -> Splitting:
    return _splitting(*_watched(frames, seconds, watcher), seconds, options, gaps=())


def _watched(frames: Iterable[TimedFrame], seconds: float, watcher: Watcher) -> tuple[list[float], list[float]]:
    """Gives the times of all frames, and those of the cuts."""
    times: list[float] = []

    def watched() -> Iterator[TimedFrame]:
        for frame in frames:
            watcher.check()
            if not times or int(frame.seconds) > int(times[-1]):
                watcher.emit(Progress("watch", "", int(frame.seconds), round(seconds)))
            times.append(frame.seconds)
            yield frame

    return times, list(cuts_in(watched()))


def _splitting(
    times: Sequence[float], cuts: Sequence[float], seconds: float, options: ShotOptions, gaps: Sequence[Gap]
) -> Splitting:
    edges = (_frame_from(edge, times, seconds) for gap in gaps for edge in gap)
    bounds = sorted({times[0], *cuts, *(min(gap.start, seconds) for gap in gaps), *edges, seconds}) if times else []
    shots = [Shot(*pair) for pair in itertools.pairwise(bounds) if pair[1] - pair[0] > _ROUNDING_SECONDS]
    whole = [shot for shot in shots if not any(_overlap(shot, gap) for gap in gaps)]
    pieces = [piece for shot in whole for piece in _within_the_greatest(shot, times, options)]
    least = options.min_seconds - _ROUNDING_SECONDS
    return Splitting(
        shots=[piece for piece in pieces if piece.end - piece.start >= least],
        too_short=[piece for piece in pieces if piece.end - piece.start < least],
        cuts=len(cuts),
        options=options,
    )


def _frame_from(seconds: float, times: Sequence[float], end: float) -> float:
    at = bisect.bisect_left(times, seconds - _ROUNDING_SECONDS)
    return times[at] if at < len(times) else end


def _overlap(shot: Shot, gap: Gap) -> bool:
    return shot.start < gap.end - _ROUNDING_SECONDS and gap.start < shot.end - _ROUNDING_SECONDS


def _within_the_greatest(shot: Shot, times: Sequence[float], options: ShotOptions) -> Iterator[Shot]:
    """Cuts a long shot into equal parts at frames, or into parts of the greatest length if those would be too short."""
    most = options.max_seconds or math.inf
    start = shot.start
    while shot.end - start > most + _ROUNDING_SECONDS:
        left = shot.end - start
        equal = left / math.ceil((left - _ROUNDING_SECONDS) / most)
        last_in_reach = bisect.bisect(times, start + most + _ROUNDING_SECONDS) - 1
        wanted = bisect.bisect(times, start + equal - _ROUNDING_SECONDS) if equal >= options.min_seconds else len(times)
        at = max(min(wanted, last_in_reach), bisect.bisect(times, start))
        if at == len(times) or times[at] >= shot.end:  # one frame stays for longer than that
            break
        yield Shot(start, times[at])
        start = times[at]
    yield Shot(start, shot.end)
