"""Captioning a folder, schemas, presets and typed options."""

import functools
import json

import pytest
from PIL import Image as Pillow
from support import samples
from support.samples import red_then_blue

from resident_llm.core.errors import AnswerError, InputError, SettingsError, StoppedError
from resident_llm.core.options import MediaOptions, Sampling
from resident_llm.core.sampling_text import parse_logit_bias, parse_stop_strings
from resident_llm.core.watcher import Watcher
from resident_llm.tasks.dataset.run import Captioner, CaptionOptions
from resident_llm.tasks.generate import Question, group_images, item_count
from resident_llm.tasks.presets import load_preset, preset_files, user_presets_folder
from resident_llm.tasks.schemas import parse_labels, parse_schema, pick, validated


@pytest.fixture
def dataset(tmp_path):
    (folder := tmp_path / "田中 é").mkdir()
    return folder


@pytest.fixture
def caption(dataset, scripted, pipeline):
    job = scripted()

    def run(stop_after=None, **options):
        events = []
        watcher = Watcher(
            events.append, lambda: sum(getattr(event, "stage", "") == "caption" for event in events) == stop_after
        )
        return Captioner(
            dataset, Question("Describe."), CaptionOptions(**options), MediaOptions(), watcher, [dataset]
        ).run(pipeline, job)

    return run


def paint(folder, **colours):
    for name, colour in colours.items():
        Pillow.new("RGB", (40, 40), colour).save(folder / name.replace("_", "."))


def captions(folder):
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path.read_text("utf-8") for path in folder.rglob("*.txt")
    }


def test_clashes_and_bad_files_are_reported_and_the_rest_go_on(dataset, caption):
    paint(dataset, a_bmp="red", a_png="blue", b_png="red", d_PNG="lime")
    (dataset / "b.txt").write_text("mine")
    (dataset / "d.txt").write_bytes(b"\r\n")
    (dataset / "c.png").write_bytes(b"corrupt")
    (dataset / "._d.png").write_bytes(b"macOS resource fork")
    report = caption(trigger="ohwx 🐈", prefix="photo of", suffix=", sharp")
    assert captions(dataset) == {
        "a": "ohwx 🐈, photo of #ff0000, sharp",
        "b": "mine",
        "d": "ohwx 🐈, photo of #00ff00, sharp",
    }
    assert (report.written, report.skipped) == (2, 1)
    assert "a.png: it would share a.txt with a.bmp" in str(report) and "\nc.png is damaged" in str(report)
    assert "set existing to overwrite" in str(report)


@pytest.mark.parametrize(("existing", "form"), [("skip", "t, {}"), ("overwrite", "t, {}"), ("append", "t, old é, {}")])
def test_a_stopped_run_carries_on_and_does_nothing_twice(dataset, caption, existing, form):
    paint(dataset, **{f"{n}_png": (n, 0, 0) for n in range(40)})
    for n in range(40) if existing != "skip" else ():
        (dataset / f"{n}.txt").write_bytes("t, old é\r\n".encode("utf-16"))
    with pytest.raises(StoppedError):
        caption(stop_after=15, existing=existing, trigger="t")
    report = caption(existing=existing, trigger="t")
    assert report.skipped >= 15 and report.written == 40 - report.skipped > 0
    assert captions(dataset) == {str(n): form.format(f"#{n:02x}0000") for n in range(40)}
    assert len(list(dataset.iterdir())) == 80


def test_after_a_failure_only_the_mended_file_is_appended_to(dataset, caption):
    paint(dataset, a_png="red")
    (dataset / "b.png").write_bytes(b"corrupt")
    assert len(caption(existing="append").problems) == 1
    paint(dataset, b_png="blue")
    caption(existing="append")
    assert captions(dataset) == {"a": "#ff0000", "b": "#0000ff"} and len(list(dataset.iterdir())) == 4


def test_a_caption_that_was_cut_off_is_named(dataset, scripted, pipeline):
    paint(dataset, a_png="red")
    brief = Question("Describe.", Sampling(max_new_tokens=1))
    report = Captioner(dataset, brief, CaptionOptions(), MediaOptions(), Watcher()).run(pipeline, scripted())
    assert "a.png: its caption was cut off" in str(report)


def test_a_finished_folder_loads_no_model(dataset, caption, pipeline):
    paint(dataset, a_png="red")
    (dataset / "a.txt").write_text("mine")
    assert caption().skipped == 1 and not pipeline.manager.residents()


def test_subfolders_videos_and_metadata(dataset, caption):
    (dataset / "10_cat").mkdir()
    paint(dataset / "10_cat", a_png="red")
    with pytest.raises(InputError, match="switch recursive on"):
        caption()
    red_then_blue(dataset / "clip.mp4")
    (dataset / "metadata.jsonl").write_text('{"file_name": "10_cat/a.png", "rating": 5}\n')
    assert "Subfolders hold 1 more" in str(caption())
    caption(recursive=True, write_metadata=True)
    rows = [json.loads(line) for line in (dataset / "metadata.jsonl").read_text("utf-8").splitlines()]
    assert rows[0] == {"file_name": "10_cat/a.png", "rating": 5, "text": "#ff0000"}
    assert rows[1]["file_name"] == "clip.mp4" and rows[1]["text"].count("#") == 12


def test_links_out_of_the_allowed_folders_are_neither_read_nor_written(dataset, caption, tmp_path):
    paint(tmp_path, secret_png="red")
    paint(dataset, b_png="red")
    (tmp_path / "outside.txt").write_text("private")
    (dataset / "a.png").symlink_to(tmp_path / "secret.png")
    (dataset / "b.txt").symlink_to(tmp_path / "outside.txt")
    assert len(caption(existing="append").problems) == 2
    assert (tmp_path / "outside.txt").read_text() == "private" and not (dataset / "a.txt").exists()


def test_a_preset_a_prompt_and_a_trigger_all_apply():
    preset = load_preset("caption-short")
    text = Question("Mention the hat.", preset=preset).request().messages[-1].parts[-1].text
    assert text == f"{preset.instruction}\n\nMention the hat."
    assert (
        CaptionOptions(trigger="ohwx").caption(preset.tidy('Here is a caption:\n"A man\nin a hat."').text)
        == "ohwx, A man in a hat."
    )


def test_users_add_presets_as_files(home):
    assert all(load_preset(name).instruction for name in preset_files())
    user_presets_folder().mkdir(parents=True)
    (user_presets_folder() / "mine.toml").write_bytes('instruction = "Décris {x}."\r\n'.encode("utf-8-sig"))
    (user_presets_folder() / "wrong.toml").write_text('instructions = "x"')
    assert load_preset("mine").instruction == "Décris {x}."
    with pytest.raises(SettingsError, match=r"wrong.toml"):
        load_preset("wrong")
    with pytest.raises(InputError, match="no preset"):
        load_preset("../settings")


def test_field_lines_become_a_schema():
    schema = json.loads(
        parse_schema(
            "# about\ntitle\nsteps: Integer 1..50 # how many\ncolour: #f00 | sky blue\n\ntags: list 1-3 of "
            "number 0 to 1.5\nok: yes/no"
        )
    )
    assert schema["required"] == ["title", "steps", "colour", "tags", "ok"] and schema["additionalProperties"] is False
    assert list(schema["properties"].values()) == [
        {"type": "string"},
        {"type": "integer", "minimum": 1, "maximum": 50, "description": "how many"},
        {"type": "string", "enum": ["#f00", "sky blue"]},
        {"type": "array", "items": {"type": "number", "minimum": 0, "maximum": 1.5}, "minItems": 1, "maxItems": 3},
        {"type": "boolean"},
    ]


def test_a_full_schema_and_a_prompt_arrive_unchanged():
    schema = '{"const": {"a": "x|y", "$ref": "just data"}}'
    assert parse_schema(schema) == parse_schema(f'{{"name": "wrapped", "schema": {schema}}}') == schema
    assert Question('{"a": "x|y"}', schema=schema).request().messages[0].parts[0].text.startswith('{"a": "x|y"}\n\n')


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "blank"),
        ("a: colour", "Line 1"),
        ("a\na", "repeats"),
        ("title, mood", "Line 1"),
        ("age integer", "Line 1"),
        ("age: integer | null", "Line 1"),
        ("person:\n  name: text", "nested"),
        ('{"title": "string", "age": "integer"}', "would constrain nothing"),
        ('{"type": "string", "$schema": []}', "not a JSON Schema"),
        ('{"$ref": "#/$defs/gone"}', "not in it"),
        ("a: integer 9..1", "Line 1"),
        ('{"type": "object",}', "not valid JSON"),
        ('{"type": "thing"}', "not a valid JSON Schema"),
        ('{"properties": {"default": {"$ref": "http://127.0.0.1:9/x"}}}', "nothing is ever fetched"),
    ],
)
def test_a_wrong_schema_is_named(text, reason):
    with pytest.raises(InputError, match=reason):
        parse_schema(text)


def test_an_answer_that_breaks_the_schema_does_not_flow_on():
    for answer, reason in (("[1, 1]", "non-unique"), ("[1,", "not whole JSON")):
        with pytest.raises(AnswerError, match=reason):
            validated(answer, '{"type": "array", "uniqueItems": true}')


def test_fields_are_picked_by_path():
    document = '```json\n{"people": [{"name": "Zoë"}], "a.b": 1}\n```'
    assert [pick(document, path) for path in ("people[0].name", "$.people.-1.name", "a.b")] == ["Zoë", "Zoë", 1]
    with pytest.raises(InputError, match=r"no 'persons'.*the fields people, a.b"):
        pick(document, "persons")


def test_typed_lists():
    assert parse_labels("cat, dog") == parse_labels("cat\r\n\r\n dog ") == ["cat", "dog"]
    assert parse_stop_strings("\\n\\n\n END\n") == ("\n\n", " END")
    assert parse_logit_bias('cat: -100\n12 = 2.5\n"12": 1\n":": -1') == (("cat", -100), (12, 2.5), ("12", 1), (":", -1))
    for wrong in (
        lambda: parse_logit_bias("cat: nan"),
        lambda: parse_labels("a\na"),
        lambda: item_count({"a": [1, 2], "b": [1, 2, 3]}),
    ):
        with pytest.raises(InputError):
            wrong()


def test_images_that_are_sent_together_are_numbered():
    images = [functools.partial(list, [samples.colour(name)]) for name in ("red", "blue")]
    for group, expected in (
        (images, ["Image 1:", "?", "\n", "Image 2:", "?", "\n", "Which?"]),
        (images[:1], ["?", "Which?"]),
    ):
        [media] = group_images(group, "together", None)
        assert [getattr(part, "text", "?") for part in Question("Which?", media=media).request().parts()] == expected
