"""Whole jobs through ComfyUI, in turn with peers that are asked exactly what the job asked of our engine."""

import contextlib
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import peers
from baselines import BareLlamaServer, PlainLlamaCppPython, StandInForOllama
from job_graphs import Graphs
from speed import JUDGE, SMALL_VISION, WRITER, near

OLLAMA, BARE, LOOP = "The stand-in for Ollama", "The bare engine", "The plain loop"
# A node that describes a picture, ahead of one that writes the prompt, asks about it without the guide.
_DESCRIBING = "Describe this picture in one or two plain sentences."


class Job(NamedTuple):
    title: str
    model: str
    graph: Callable  # a method of Graphs
    count: int
    peers: dict[str, float | None]  # each with how many times as fast we mean to be
    warming: int = 1  # the count for the run that loads the model and has every side read the instructions
    for_the_stand_in: Callable = lambda work, recording: work  # what it is asked, given what our job asked


JOBS = {
    "prompt": Job(
        "One prompt with its checks, against an unchecked one",
        WRITER,
        Graphs.prompts,
        1,
        {OLLAMA: 0.87, BARE: None},
        for_the_stand_in=lambda work, recording: work.unchecked(),
    ),
    "eight": Job("Eight variations", WRITER, Graphs.prompts, 8, {OLLAMA: 2, BARE: None}, warming=8),
    "story": Job("A story of five shots", WRITER, Graphs.story, 5, {OLLAMA: 1.7, BARE: None}, warming=2),
    "frame": Job(
        "A prompt from a first frame",
        JUDGE,
        Graphs.prompts_from_a_frame,
        1,
        {OLLAMA: 1.5, BARE: None},
        for_the_stand_in=lambda work, recording: work.beginning_with(recording.about_a_picture(_DESCRIBING)),
    ),
    "captions": Job("16 captions", SMALL_VISION, Graphs.captions, 16, {OLLAMA: None, LOOP: 1.25, BARE: None}),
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
                race = side(job.for_the_stand_in(work, recording) if name == OLLAMA else work, timing)
                races[name].append(race)
                print(f"{job.title}, {len(work.asks)} requests, against {name}: {race}", file=sys.stderr)
    for name, runs in races.items():
        yield row_for(job.title, name, job.peers[name], runs)


def row_for(title, peer, target, races):
    """The run whose ratio is the median."""
    theirs, ours = sorted(races, key=_ratio)[(len(races) - 1) // 2]
    ratio = theirs.seconds / ours.seconds
    spread = f" ({min(map(_ratio, races)):.2f} to {max(map(_ratio, races)):.2f})" if len(races) > 1 else ""
    reading = f", {theirs.reading:.1f} s of it reading" if theirs.reading else ""
    return (
        title,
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
    with StandInForOllama(*_files(path)) as server:
        # It has one slot, so items that took turns would push each other out of its cache.
        yield _replaying(functools.partial(peers.ask_bare_engine, server), at_once=False)


@contextlib.contextmanager
def _bare_engine(bench, path):
    model, *projector = _files(path)
    with BareLlamaServer(model, 16, *projector, context=16_384) as server:
        yield _replaying(functools.partial(peers.ask_bare_engine, server))


@contextlib.contextmanager
def _plain_loop(bench, path):
    yield _replaying(functools.partial(peers.ask_plain_loop, PlainLlamaCppPython(*_files(path))), at_once=False)


def revision(bench):
    """The peer reads the prompt and the change, and writes the whole prompt again."""
    model, path = bench.model(WRITER)
    graphs, recording = Graphs(bench.comfy, model), peers.Recording(bench.comfy, path)
    recording.take()
    bench.timed(graphs.revision(next(bench.fresh), 1))
    races, with_the_bare_engine = [], []
    with StandInForOllama(*_files(path)) as server, _bare_engine(bench, path) as bare:
        bare(recording.take().first_tokens(), None)
        for number in itertools.islice(bench.fresh, bench.runs):
            graph = graphs.revision(number, 1)
            seconds, run = bench.timed(graph)
            [answer], inputs = run.answers("llm"), graph["llm"]["inputs"]
            text = f"{inputs['kept_answer']}\n\nGive this prompt back whole, with one change: {inputs['change']}"
            whole = peers.Ask(recording.rendered(text), [], server.count(answer["response"]))
            theirs = peers.replay(peers.Work([[[whole]]]), functools.partial(peers.ask_bare_engine, server))
            ours = peers.Timing(seconds, answer["metadata"]["output_tokens"])
            races.append(Race(theirs, ours))
            with_the_bare_engine.append(bare(recording.take(), ours))
    yield row_for("A revision of 200 words, against writing it again", OLLAMA, 4, races)
    yield row_for("The same edit", BARE, None, with_the_bare_engine)


def queue(bench):
    """Each run ends with a node that takes all memory, so the peer loads its model for each."""
    model, path = bench.model(WRITER)
    comfy = bench.comfy
    graphs, recording = Graphs(comfy, model), peers.Recording(comfy, path)
    bench.timed(graphs.with_a_sampler(next(bench.fresh)))
    races, with_the_bare_engine = [], []
    for _ in range(bench.runs):
        recording.take()
        queued = comfy.queue_together(map(graphs.with_a_sampler, itertools.islice(bench.fresh, 8)))
        runs = [comfy.finish(prompt_id, pause=0.5) for prompt_id in queued]
        first_start = runs[0].messages["execution_start"]["timestamp"]
        first_end, *_, last_end = (run.messages["execution_success"]["timestamp"] - first_start for run in runs)
        work = recording.take()
        started = time.perf_counter()
        for item in (item for step in work.steps for item in step):
            with StandInForOllama(*_files(path)) as server:
                peers.replay(peers.Work([[item]]), functools.partial(peers.ask_bare_engine, server))
        tokens = sum(ask.tokens for ask in work.asks)
        ours = peers.Timing(last_end / 1000, tokens)
        races.append(Race(peers.Timing(time.perf_counter() - started, tokens), ours))
        if BARE in bench.peers:
            with _bare_engine(bench, path) as bare:
                bare(work.first_tokens(), None)
                with_the_bare_engine.append(bare(work, ours))
        loads = sum(run.values("sampler")[0][1] for run in runs)
        print(f"Eight queued runs: {loads} loads, the first ended after {first_end / 1000:.1f} s", file=sys.stderr)
    yield row_for("Eight queued runs, with an eviction between them", OLLAMA, 3, races)
    if with_the_bare_engine:
        yield row_for("The same eight at once, already loaded", BARE, None, with_the_bare_engine)


def claims(bench):
    graphs = Graphs(bench.comfy, bench.model(SMALL_VISION)[0])

    def seconds(count=16, **inputs):
        return bench.timed(graphs.captions(next(bench.fresh), count, **inputs))[0]

    seconds(2, check_claims=True)
    without, checked = bench.medians(lambda number: seconds(), lambda number: seconds(check_claims=True))
    yield near("16 captions with check_claims", "Ours, without it", without, checked, 1.3)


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


_PEERS = {OLLAMA: _ollama, BARE: _bare_engine, LOOP: _plain_loop}
PEERS = {"ollama": OLLAMA, "bare": BARE, "loop": LOOP}
PARTS = {name: functools.partial(contest, job) for name, job in JOBS.items()}
PARTS |= {"revision": revision, "queue": queue, "claims": claims, "four-frames": four_from_a_frame}
