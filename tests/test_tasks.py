"""Schemas, presets and typed options."""

import functools
import json

import pytest
from support import samples

from resident_llm.core.errors import AnswerError, InputError, SettingsError
from resident_llm.core.sampling_text import parse_logit_bias, parse_stop_strings
from resident_llm.tasks.choosing import parse_labels
from resident_llm.tasks.generate import Question, group_images, item_count
from resident_llm.tasks.json_fields import pick
from resident_llm.tasks.presets import load_preset, preset_files, user_presets_folder
from resident_llm.tasks.schemas import parse_schema, validated


def test_a_prompt_is_added_to_the_preset():
    preset = load_preset("caption-short")
    text = Question("Mention the hat.", preset=preset).request().messages[-1].parts[-1].text
    assert text == f"{preset.instruction}\n\nMention the hat."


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
