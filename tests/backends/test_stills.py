"""A frame in which nothing has changed is not shown to a model again."""

import numpy as np
import pytest
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont
from support import films

from resident_llm.backends.chat.template import frames_as_images
from resident_llm.core.values import Image, Text
from resident_llm.core.watcher import Watcher
from resident_llm.media.video import video_from_file


@pytest.fixture
def parts_of(tmp_path):
    def parts(frames):
        film = films.write_film(tmp_path / "film.mp4", frames)
        return list(frames_as_images(video_from_file(film, film.name, 8, 512, Watcher())))

    return parts


def shown(parts):
    return sum(isinstance(part, Image) for part in parts)


def test_each_slide_is_shown_once_and_every_time_is_still_named(parts_of):
    parts = parts_of([films.view(name) for name in ("coffee", "rocket", "coffee") for _ in range(48)])
    text = "".join(part.text for part in parts if isinstance(part, Text))
    assert (shown(parts), text.count("Frame from"), text.count("the same picture")) == (3, 8, 5)


def test_the_slightest_pan_keeps_every_frame(parts_of):
    assert shown(parts_of(films.pan("chelsea", 96, 0.5, 0.55))) == 8


def test_a_change_as_small_as_a_blink_is_shown(parts_of):
    frames = [films.view("astronaut") for _ in range(96)]
    for frame in frames[48:60]:
        frame[90:92, 160:166] = np.where(frame[90:92, 160:166] > 128, -70, 70) + frame[90:92, 160:166]
    assert shown(parts_of(frames)) == 3


def test_one_digit_of_small_grey_lettering_is_a_change(parts_of):
    def screen(digit):
        page = Pillow.new("RGB", (1280, 720), "white")
        ImageDraw.Draw(page).text((300, 300), f"Total: 1{digit} items", "#777", ImageFont.load_default(24))
        return np.asarray(page)

    assert shown(parts_of([screen(digit) for digit in "86056389" for _ in range(2)])) == 8


def test_a_slow_fade_adds_up(parts_of):
    assert 2 <= shown(parts_of([films.view("coffee") - step / 4 for step in range(96)])) < 8
