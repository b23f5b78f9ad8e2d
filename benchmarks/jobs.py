"""Whole jobs through ComfyUI, in turn with peers that are asked exactly what the job asked of our engine."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable
from typing import NamedTuple

import peers
from baselines import BareLlamaServer, PlainLlamaCppPython
from job_graphs import Graphs
from speed import JUDGE, LARGE, SMALL_VISION
from support.ollama import Ollama
from text_generate import OnRandomWeights

OLLAMA, BARE, LOOP, CORE = "Ollama", "The bare engine", "The plain loop", "TextGenerate"


class Job(NamedTuple):
    title: str
    model: str
    graph: Callable  # a method of Graphs
    count: int
    peers: dict[str, float | None]  # each with how many times as fast we mean to be
    warming: int = 1  # the count for the run that loads the model and has every side read the instructions


JOBS = {
    "prompt": Job("One prompt from a guide", LARGE, Graphs.prompts, 1, {OLLAMA: 1, BARE: None, CORE: 3}),
    "eight": Job("Eight variations", LARGE, Graphs.prompts, 8, {OLLAMA: 2, BARE: None, CORE: None}, warming=8),
    "revision": Job("A revision of 200 words", LARGE, Graphs.revision, 1, {OLLAMA: 2.5, BARE: None, CORE: None}),
    "frame": Job("A prompt from a first frame", JUDGE, Graphs.prompts_from_a_frame, 1, {OLLAMA: None, BARE: None}),
    "captions": Job("16 captions", SMALL_VISION, Graphs.captions, 16, {OLLAMA: 3, LOOP: 1.25, BARE: None}),
    "description": Job("A video's description", SMALL_VISION, Graphs.description, 6, {OLLAMA: None, BARE: None}),
    "best": Job("The best of eight by five criteria", SMALL_VISION, Graphs.best, 8, {OLLAMA: None, BARE: None}),
}


class Race(NamedTuple):
    theirs: peers.Timing
    ours: peers.Timing


def contest(job, bench):
    model, path = bench.model(job.model)
    graphs, recording = Graphs(bench.comfy, model), peers.Recording(bench.comfy, path)

    def ours(count):
        recording.take()
        seconds, _ = bench.timed(job.graph(graphs, next(bench.fresh), count))
        work = recording.take()
        return work, peers.Timing(seconds, sum(ask.tokens for ask in work.asks))

    with contextlib.ExitStack() as running:
        names = [name for name in job.peers if name in bench.peers]
        sides = {name: running.enter_context(_PEERS[name](bench, path)) for name in names}
        warming, _ = ours(job.warming)
        for side in sides.values():
            side(warming.first_tokens(), None)
        races = {name: [] for name in sides}
        for _ in range(bench.runs):
            work, timing = ours(job.count)
            for name, side in sides.items():
                race = side(work, timing)
                races[name].append(race)
                print(f"{job.title}, {len(work.asks)} requests, against {name}: {race}", file=sys.stderr)
    for name, runs in races.items():
        yield _row(job, name, runs)


def _row(job, peer, races):
    """The run whose ratio is the median."""
    theirs, ours = sorted(races, key=_ratio)[(len(races) - 1) // 2]
    ratio, target = theirs.seconds / ours.seconds, job.peers[peer]
    spread = f" ({min(map(_ratio, races)):.2f} to {max(map(_ratio, races)):.2f})" if len(races) > 1 else ""
    reading = f", {theirs.reading:.1f} s of it reading" if theirs.reading else ""
    return (
        job.title,
        peer,
        f"{theirs.seconds:.1f} s{reading}; {f'{theirs.read} tokens in, ' * bool(theirs.read)}{theirs.tokens} out",
        f"{ours.seconds:.1f} s; {ours.tokens} out",
        f"{ratio:.2f}× as fast{spread}",
        f"{target}×" if target else "",
        ("yes" if ratio >= target else "no") if target else "",
    )


def _ratio(race):
    return race.theirs.seconds / race.ours.seconds


def _files(path):
    """A peer gets the F16 projector, which is the one that publishers and Ollama's library ship."""
    projector = path.with_name(f"mmproj-{path.name.replace('Q8_0', 'F16')}")
    return [file.resolve() for file in (path, projector) if file.exists()]


def _replaying(answer, **options):
    return lambda work, ours: Race(peers.replay(work, answer, **options), ours)


@contextlib.contextmanager
def _ollama(bench, path):
    with Ollama(bench.scratch) as ollama:
        ollama.create("peer", *_files(path))
        ollama.load("peer", keep_alive=3600)
        ask = functools.partial(peers.ask_ollama, ollama, "peer")
        # It has one slot, so items that took turns would push each other's pictures out of its cache.
        yield lambda work, ours: Race(peers.replay(work, ask, at_once=not work.has_follow_ups), ours)


@contextlib.contextmanager
def _bare_engine(bench, path):
    model, *projector = _files(path)
    with BareLlamaServer(model, 16, *projector, context=16_384) as server:
        yield _replaying(functools.partial(peers.ask_bare_engine, server))


@contextlib.contextmanager
def _plain_loop(bench, path):
    yield _replaying(functools.partial(peers.ask_plain_loop, PlainLlamaCppPython(*_files(path))), at_once=False)


@contextlib.contextmanager
def _text_generate(bench, path):
    """Core cannot load this model, so both sides run the job's requests on another."""
    sides = OnRandomWeights(bench)
    yield lambda work, ours: Race(sides.text_generate(work), sides.ours(work))


def four_from_a_frame(bench):
    graphs = Graphs(bench.comfy, bench.model(JUDGE)[0])

    def seconds(count):
        return bench.timed(graphs.prompts_from_a_frame(next(bench.fresh), count))[0]

    seconds(4)
    pairs = [(seconds(1), seconds(4)) for _ in range(bench.runs)]
    ratio = statistics.median_high(four / one for one, four in pairs)
    one, four = next((one, four) for one, four in pairs if four / one == ratio)
    figures = f"{one:.1f} s", f"{four:.1f} s", f"{ratio:.2f}× the time", "1.5× at most"
    yield "Four variations from one frame", "One", *figures, "yes" if ratio <= 1.5 else "no"


_PEERS = {OLLAMA: _ollama, BARE: _bare_engine, LOOP: _plain_loop, CORE: _text_generate}
PEERS = {"ollama": OLLAMA, "bare": BARE, "loop": LOOP, "core": CORE}
PARTS = {name: functools.partial(contest, job) for name, job in JOBS.items()} | {"four-frames": four_from_a_frame}
