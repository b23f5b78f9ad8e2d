"""Timed words as subtitles, and as a part of a request."""

import itertools
import re

from hypothesis import given
from hypothesis import strategies as st
from support.samples import colour, request

from resident_llm.core.values import Spoken, Video
from resident_llm.llm_inputs import describe_reduction, shrink
from resident_llm.tasks.speech.cues import Transcript

WORDS = st.lists(
    st.tuples(
        st.from_regex(r" [a-z]{1,12}[,.?]?", fullmatch=True), st.floats(0.05, 0.9), st.sampled_from([0, 0, 0.3, 4])
    ),
    min_size=1,
    max_size=80,
)


def timed(entries, start=0.0):
    words = []
    for text, seconds, pause in entries:
        words.append(Spoken(start, start + seconds, text))
        start += seconds + pause
    return Transcript(words)


@given(WORDS)
def test_cues_hold_every_word_can_be_read_and_never_overlap(entries):
    transcript = timed(entries)
    cues = [entry.splitlines() for entry in transcript.srt().split("\n\n")]
    assert " ".join(line for cue in cues for line in cue[2:]).split() == transcript.text.split()
    assert all(len(cue) <= 4 and max(map(len, cue[2:])) <= 42 for cue in cues)
    assert all(cue.end - cue.start <= 7.001 for cue in transcript.cues)
    times = [time for cue in cues for time in cue[1].split(" --> ")]
    assert all(earlier <= later for earlier, later in itertools.pairwise(times))


def test_japanese_gets_no_spaces_and_shorter_lines():
    text = "今日はとても天気がいいので、みんなで近くの公園まで散歩に行きましょう。"
    transcript = timed([(letter, 0.1, 0) for letter in text], start=3600)
    _, times, *lines = transcript.srt().splitlines()
    assert transcript.text == "".join(lines) == text and lines[0].endswith("、") and times.startswith("01:00:00,000")


def test_a_long_videos_speech_gives_way_before_its_frames_do():
    cues = tuple(Spoken(second, second + 1, "A line of a film.") for second in range(400))
    asked = request("?", Video((colour("red"),) * 4, (0, 1, 2, 3), 400, cues))
    smaller = shrink(asked, 0.5)
    assert re.search(r"reduced from 400 to 200 spoken lines\.$", describe_reduction(asked, smaller, "in memory"))
