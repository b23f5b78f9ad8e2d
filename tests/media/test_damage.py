"""Sound and video that are cut short, have holes, or drop out."""

import io
import json
import re
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from support import films

from resident_llm import cli
from resident_llm.core.errors import InputError
from resident_llm.core.watcher import Watcher
from resident_llm.media.clip_files import is_safe_to_trim
from resident_llm.media.sound import RATE, Soundtrack
from resident_llm.media.video import video_from_file

SECONDS = 10
NOISE = np.random.default_rng(0).normal(0, 0.1, SECONDS * RATE).astype(np.float32)
CODECS = {".m4a": "aac", ".mkv": "aac", ".flac": "flac", ".wav": "pcm_s16le", ".ogg": "libopus"}


class Pipe(io.RawIOBase):
    """A writer cannot go back in it to put the length into the header."""

    def __init__(self, file):
        self.write = file.write

    def writable(self):
        return True


def recording(path, *, is_streamed=False, times=None, samples=NOISE):
    """`times` gives each frame of 1,024 samples its start."""
    if path.suffix == ".mp3":
        soundfile.write(path, samples, RATE)
        return path
    form = {".m4a": "mp4", ".mkv": "matroska"}.get(path.suffix, path.suffix[1:])
    with path.open("wb") as file, av.open(Pipe(file) if is_streamed else file, "w", format=form) as container:
        track = container.add_stream(
            "pcm_s16le" if times else CODECS[path.suffix], RATE, layout="mono", bit_rate=48_000
        )
        for start in range(0, len(samples), 1024):
            frame = av.AudioFrame.from_ndarray(np.int16(samples[None, start : start + 1024] * 32_000), "s16", "mono")
            frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), times(start) if times else start
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 5])
    return path


def holed(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 5 : len(data) * 3 // 5] = bytes(len(data) * 3 // 5 - len(data) * 2 // 5)
    path.write_bytes(data)
    return path


def read(path):
    gaps = []
    return np.concatenate(list(Soundtrack(path, "It").readable_blocks(Watcher(), gaps))), gaps


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".mkv", ".mp3"])
def test_a_recording_that_is_cut_short_gives_what_it_has_and_names_the_rest(tmp_path, suffix):
    path = cut_short(recording(tmp_path / f"a{suffix}"))
    samples, [gap] = read(path)
    assert gap == pytest.approx((len(samples) / RATE, SECONDS), abs=0.3) and gap.start == pytest.approx(4, abs=0.7)
    with pytest.raises(InputError, match=r"cut short: it cannot be read from [34]\.\d to (9|10)\.\d s"):
        list(Soundtrack(path, "It").blocks(Watcher()))
    assert len(np.concatenate(list(Soundtrack(path, "It", (1, 2)).blocks(Watcher())))) == 2 * RATE


@pytest.mark.parametrize("suffix", [".m4a", ".mkv", ".flac", ".ogg"])
def test_a_hole_is_named_and_what_follows_stays_in_step(tmp_path, suffix):
    samples, [gap] = read(holed(recording(tmp_path / f"a{suffix}")))
    assert 3 <= gap.start < 4.5 and gap.end > 5.7
    assert len(samples) / RATE == pytest.approx(SECONDS, abs=0.2)


def test_a_hole_in_a_file_without_a_clock_is_named_by_its_start(tmp_path):
    _, [gap, *_] = read(holed(recording(tmp_path / "a.mp3")))
    assert gap.start == pytest.approx(4, abs=0.4)


@pytest.mark.parametrize("suffix", [*CODECS, ".mp3"])
def test_a_whole_recording_has_no_damage_even_if_its_header_has_no_length(tmp_path, suffix):
    for is_streamed in (False, suffix != ".m4a"):
        samples, gaps = read(recording(tmp_path / f"a{suffix}", is_streamed=is_streamed))
        assert not gaps and len(samples) / RATE == pytest.approx(SECONDS, abs=0.2)


@pytest.mark.parametrize("dropout", [0.02, 0.12, 1])
def test_dropouts_are_no_damage_and_do_not_add_up(tmp_path, dropout):
    def times(start):
        return start + round(start // RATE * dropout * RATE)

    click = np.zeros(SECONDS * RATE, np.float32)
    click[round(9.5 * RATE)] = 1
    path = recording(tmp_path / "a.mkv", times=times, samples=click)
    samples, gaps = read(path)
    assert not gaps and samples.argmax() / RATE == pytest.approx(9.5 + 9 * dropout, abs=0.04)
    assert not is_safe_to_trim(path)


@pytest.mark.parametrize(
    ("name", "spoil"), [("a.mp4", holed), ("a.mkv", holed), ("a.mkv", cut_short), ("a.avi", holed)]
)
def test_the_shots_of_a_damaged_video_leave_the_damage_out(tmp_path, capsys, name, spoil):
    frames = [frame for photo in ("coffee", "rocket", "chelsea", "astronaut") * 2 for frame in films.pan(photo, 30)]
    path = spoil(films.write_film(tmp_path / name, frames, NOISE))
    words = ["shots", str(path), "--json", "--min-seconds", "0.2", "--output-folder", str(tmp_path / "clips")]
    assert cli.main(words) == 1
    out, said = capsys.readouterr()
    gaps = [tuple(map(float, times)) for times in re.findall(r"from (\d+\.\d) to (\d+\.\d) s", said)]
    shots = json.loads(out)
    assert gaps and len(shots) >= 3
    for shot, clip in zip(shots, sorted((tmp_path / "clips").iterdir()), strict=True):
        assert all(shot["end"] < start + 0.1 or shot["start"] > end - 0.1 for start, end in gaps)
        assert len(films.frames_of(clip)) == pytest.approx((shot["end"] - shot["start"]) * 24, abs=4)
    with pytest.raises(InputError, match="cannot be read from"):
        video_from_file(path, name, 8, 64, Watcher())


def test_damage_at_the_very_start_of_a_silent_video_is_named(tmp_path):
    frames = [frame for photo in ("coffee", "rocket", "chelsea") for frame in films.pan(photo, 30)]
    path = films.write_film(tmp_path / "a.mp4", frames)
    data = bytearray(path.read_bytes())
    start = data.index(b"mdat") + 4
    data[start : start + 9000] = bytes(9000)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"cannot be read from 0\.0 to"):
        video_from_file(path, "It", 8, 64, Watcher())


@pytest.mark.parametrize(("name", "rate"), [("a.ts", 5), ("a.avi", 24)])
def test_an_awkward_video_that_is_whole_is_split_whole(tmp_path, name, rate):
    path = films.write_film(tmp_path / name, films.pan("coffee", 25) + films.pan("rocket", 25), NOISE[:RATE], rate=rate)
    assert cli.main(["shots", str(path), "--min-seconds", "0", "--output-folder", str(tmp_path / "clips")]) == 0
    assert [len(films.frames_of(clip)) for clip in sorted((tmp_path / "clips").iterdir())] == [25, 25]
