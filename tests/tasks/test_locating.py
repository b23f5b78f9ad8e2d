"""Boxes: asked for in each family's form, and brought back to the picture's own pixels."""

import io
import json
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image as Pillow
from support import tiny
from support.samples import with_red_box, write_files

from resident_llm import cli
from resident_llm.core.errors import AnswerError, ContextError, InputError, UnsupportedError
from resident_llm.core.options import ModelOptions
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.media.framing import Box, Framing
from resident_llm.prompts import box_forms
from resident_llm.prompts.box_forms import CONVENTIONS
from resident_llm.tasks import locate as locating
from resident_llm.tasks.locate import Search, locate


def find(pipeline, job, *pictures, target="the red box", convention="auto", side=1024):
    searches = [Search(target, lambda picture=picture: picture) for picture in pictures]
    return locate(pipeline, job, searches, convention=convention, max_side=side, watcher=Watcher())


@st.composite
def pictures_with_a_box(draw):
    size = draw(st.tuples(st.integers(4, 900), st.integers(4, 900)))
    width, height = (draw(st.integers((side + 1) // 2, side)) for side in size)
    return size, (draw(st.integers(0, size[0] - width)), draw(st.integers(0, size[1] - height)), width, height)


@given(
    pictures_with_a_box(), st.sampled_from(list(CONVENTIONS)), st.sampled_from([1, 28, 32, 48]), st.integers(256, 1024)
)
def test_a_box_comes_back_where_it_was_for_any_shape_and_convention(case, convention, patch, side):
    """The box is read from the pixels that a model would get."""
    (size, box), form = case, CONVENTIONS[convention]
    framing = Framing.of(size, side, patch, (16, 1280) if form.in_pixels and patch > 1 else None)
    assume(min(framing.place.size) >= 4)  # or the box would be too thin to see
    image = framing.image(with_red_box(size, box), side)
    assert image.width % patch == image.height % patch == 0
    red = Pillow.open(io.BytesIO(image.png)).getchannel("G").point(lambda green: green < 128).getbbox()
    scale = (1, 1) * 2 if form.in_pixels else (1000 / image.width, 1000 / image.height) * 2
    left, top, right, bottom = (round(edge * factor) for edge, factor in zip(red, scale, strict=True))
    answer = json.dumps([{form.key: [top, left, bottom, right] if form.is_y_first else [left, top, right, bottom]}])
    [(_, corners)] = form.read(answer, framing.sent)
    found = framing.box(corners, "")
    for axis in (0, 1):
        canvas = framing.place.canvas[axis] * size[axis] / framing.place.size[axis]
        slack = 1 + size[axis] / framing.place.size[axis] + canvas / framing.sent[axis]  # a pixel at each scale
        assert abs(astuple(found)[axis] - box[axis]) <= slack
        assert abs(sum(astuple(found)[axis:4:2]) - sum(box[axis::2])) <= slack


def test_boxes_are_clamped_and_turned_round_and_those_on_the_padding_go():
    framing = Framing.of((640, 10), 1024, 32)
    assert framing.box((1.2, 1.0, 0.5, -0.1), "a") == Box(320, 0, 320, 10, "a")
    assert framing.box((0, 0, 1, 0.2), "a") is None


@pytest.mark.parametrize(
    "answer",
    [
        '```json\n[\n\t{"bbox_2d": [0, 250, 500, 1000], "label": "cup"}\n]\n```',
        'Here it is: {"label": "cup", "box_2d": [250.0, 0, 1000, 500]}. Anything else?',
        '[{"bbox_2d": [0, 0.25, 0.5, 1], "label": "cup"}]',
    ],
)
def test_a_server_that_ignores_the_schema_is_understood(answer):
    assert CONVENTIONS["xyxy_1000"].read(answer, (9, 9)) == [("cup", (0, 0.25, 0.5, 1))]


@pytest.mark.parametrize(
    "answer", ["I see a cup.", "[1, 2, 3, 4]", '[{"bbox_2d": [1, 2, NaN, 4]}]', '[{"bbox_2d": [1]}]']
)
def test_what_is_no_list_of_boxes_is_shown_in_the_error(answer):
    with pytest.raises(AnswerError, match="not a list of boxes"):
        CONVENTIONS["xyxy_1000"].read(answer, (9, 9))


def test_an_endpoints_family_is_told_from_its_name():
    names = ("qwen3-vl:8b", "Qwen3.5-4B", "qwen2.5vl", "gemma4:e4b", "models/gemini-3-flash", "gemma-4b", "qwen3:8b")
    families = [box_forms.family_of_name(name) for name in names]
    assert [family.convention for family in families[:5]] == [*["xyxy_1000"] * 2, "xyxy_pixels", *["yxyx_1000"] * 2]
    assert families[5:] == [box_forms.UNKNOWN] * 2


@pytest.mark.parametrize(
    ("architecture", "convention", "asked_for"),
    [
        ("qwen3_5", "auto", "x1, y1, x2, y2"),
        ("qwen2_5_vl", "auto", "in pixels"),
        ("gemma4", "auto", "ymin, xmin"),
        ("qwen3_5", "yxyx_1000", "ymin, xmin"),
        ("llama", "xyxy_1000", "x1, y1, x2, y2"),
    ],
)
def test_each_family_is_asked_in_its_own_form(scripted, pipeline, architecture, convention, asked_for):
    pictures = with_red_box((3000, 2000), (600, 300, 900, 1200)), Pillow.new("RGB", (64, 64), "white")
    found, nothing = find(pipeline, scripted(model_type=architecture), *pictures, convention=convention)
    [box] = found.boxes
    assert np.allclose(astuple(box)[:4], (600, 300, 900, 1200), atol=6) and asked_for in box.label
    assert nothing.boxes == [] and 'Nothing was found for "the red box"' in nothing.result.response


def test_a_model_that_would_make_its_boxes_up_is_refused(scripted, pipeline):
    with pytest.raises(UnsupportedError, match="not known to locate"):
        find(pipeline, scripted(model_type="llama"), with_red_box((9, 9), (0, 0, 9, 9)))


def test_a_qwen2_vl_gguf_is_told_from_its_successor():
    names = ("local:Qwen2-VL-2B.gguf", "local:Qwen2.5-VL-3B.gguf")
    conventions = [box_forms.family_of_architecture("qwen2vl", name).convention for name in names]
    assert conventions == ["xyxy_1000", "xyxy_pixels"]


def test_an_image_is_never_reduced_behind_the_boxes_back(scripted, pipeline):
    job = replace(scripted(model_type="qwen2_5_vl"), options=ModelOptions(context_length=3000))
    with pytest.raises(ContextError, match="max_image_side") as refusal:
        find(pipeline, job, with_red_box((1000, 1000), (0, 0, 9, 9)))
    assert "max_new_tokens" not in str(refusal.value)  # LLM Locate has no such input


def test_a_blank_target_is_refused(scripted, pipeline):
    with pytest.raises(InputError, match="target is blank"):
        find(pipeline, scripted(), with_red_box((9, 9), (0, 0, 9, 9)), target=" \n")


def test_the_command_reads_a_turned_photo_as_a_viewer_does_and_saves_its_mask(scripted, tmp_path, capsys):
    exif = Pillow.Exif()
    exif[0x0112] = 6  # stored on its side
    with_red_box((400, 640), (40, 80, 120, 240)).rotate(90, expand=True).save(data := io.BytesIO(), "PNG", exif=exif)
    photo = write_files(tmp_path, {"写真 é.png": data.getvalue()}) / "写真 é.png"
    words = [
        "locate",
        "the box",
        str(photo),
        "--model",
        scripted(model_type="qwen3_5").model,
        "--save",
        str(tmp_path / "out"),
    ]
    assert cli.main([*words, "--json"]) == 0
    [[box]] = (entry["boxes"] for entry in json.loads(capsys.readouterr().out))
    assert np.allclose([box[key] for key in ("x", "y", "width", "height")], (40, 80, 120, 240), atol=1)
    mask, preview = (Pillow.open(tmp_path / "out" / f"写真 é.{kind}.png") for kind in ("mask", "preview"))
    assert mask.size == preview.size == (400, 640) and np.allclose(mask.getbbox(), (40, 80, 160, 320), atol=1)
    assert cli.main([*words[:3], "missing.png", *words[3:]]) == 1 and "Loading" not in capsys.readouterr().err
    assert cli.main([*words[:3], *words[2:]]) == 1 and "Two images are called" in capsys.readouterr().err


@pytest.mark.parametrize("family", [tiny.qwen35, pytest.param(tiny.gemma4, marks=pytest.mark.full)])
def test_the_large_families_give_valid_boxes(pipeline, family, monkeypatch):
    """Left to itself, a random model finds nothing, or writes one number throughout."""
    schema = box_forms.Convention.schema
    monkeypatch.setattr(
        box_forms.Convention,
        "schema",
        lambda *given: json.dumps(json.loads(schema(*given)) | {"minItems": 2, "maxItems": 2}),
    )
    monkeypatch.setattr(locating, "_SAMPLING", replace(locating._SAMPLING, temperature=2))
    pictures = [with_red_box(size, (0, 0, 20, 20)) for size in ((200, 120), (60, 300), (97, 97))]
    results = find(pipeline, Job(str(family())), *pictures, side=256)
    assert any(found.boxes for found in results) and not any(found.result.warnings for found in results)
    for found, picture in zip(results, pictures, strict=True):
        for box in found.boxes:
            assert 0 <= box.x < box.x + box.width <= picture.width and 0 <= box.y < box.y + box.height <= picture.height
