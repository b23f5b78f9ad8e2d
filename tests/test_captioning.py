"""Captioning a folder: nothing is lost, nothing is done twice, and each skip has its reason."""

import errno
import json
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest
from PIL import Image as Pillow
from support import ROOT, assets
from support.samples import red_then_blue
from support.scripted import script

from resident_llm import cli
from resident_llm.core import storage
from resident_llm.core.errors import InputError, StoppedError, StorageError
from resident_llm.core.events import Progress
from resident_llm.tasks.dataset.caption import with_trigger
from resident_llm.tasks.dataset.decision import Skip
from resident_llm.tasks.dataset.files import select
from resident_llm.tasks.dataset.record import RECORD
from resident_llm.tasks.schemas import parse_schema


def prompts_of(folder, monkeypatch):
    """Fills with the text of each request."""
    seen, run = [], folder.pipeline.run
    noted = lambda requests: (seen.append(list(each.parts())[-1].text) or each for each in requests)  # noqa: E731
    monkeypatch.setattr(folder.pipeline, "run", lambda job, requests, *more: run(job, noted(requests), *more))
    return seen


def test_clashes_and_bad_files_are_reported_and_the_rest_go_on(folder):
    folder.paint(a_bmp="red", a_png="blue", b_png="red", d_PNG="lime")
    (folder / "b.txt").write_text("mine")
    (folder / "d.txt").write_bytes(b"\xef\xbb\xbf\r\n")
    (folder / "c.png").write_bytes(b"corrupt")
    (folder / "._d.png").write_bytes(b"macOS resource fork")
    (folder / "e.png").symlink_to("e.png")
    report = folder.caption(trigger_word="ohwx 🐈", prefix="photo of", suffix=", sharp")
    wrapped = "ohwx 🐈, photo of {}, sharp".format
    assert folder.captions() == {"a": wrapped("#ff0000"), "b": "mine", "d": wrapped("#00ff00")}
    assert (report.written, report.skips) == (2, {Skip.OWN: ["b.png"]})
    for line in ("a.png: it would share a.txt with a.bmp", "c.png is damaged", "e.png is a link", "Skipped (1): b.png"):
        assert f"\n{line}" in str(report)


@pytest.mark.parametrize(("existing", "form"), [("skip", "t, {}"), ("overwrite", "t, {}"), ("append", "t, old é, {}")])
def test_a_stopped_run_carries_on_whatever_the_seed_and_the_token_limit(folder, existing, form):
    folder.paint(**{f"{n}_png": (n, 0, 0) for n in range(40)})
    for n in range(40) if existing != "skip" else ():
        (folder / f"{n}.txt").write_bytes("t, old é\r\n".encode("utf-16"))
    with pytest.raises(StoppedError):
        folder.caption(stop_after=15, existing=existing, trigger_word="t")
    last = [event for event in folder.events if isinstance(event, Progress)][-1]
    assert f"did not finish after {folder.report.last}. Still to do (25): " in str(folder.report)
    assert last.stage != "caption" or ((last.done, last.total) == (15, 40) and last.detail.endswith(folder.report.last))
    report = folder.caption(existing=existing, trigger_word="t", seed=5, max_new_tokens=900)
    assert (report.written, len(report.skips[Skip.DONE])) == (25, 15)
    folder.paint(**{"40_png": (40, 0, 0)})
    assert folder.caption(existing=existing, trigger_word="t", seed=6).written == 1
    assert folder.captions() == {str(n): form.format(f"#{n:02x}0000") for n in range(40)} | {"40": "t, #280000"}
    assert {path.name for path in folder.path.iterdir() if path.suffix not in (".png", ".txt")} == {RECORD}


@pytest.mark.parametrize(
    ("text", "encoding"), [("1girl, 着物", "shift_jis"), ("żółta łódź", "cp1250"), ("é", "cp1252")]
)
def test_a_caption_that_is_not_utf8_is_never_written_back_from_a_guess(folder, text, encoding):
    folder.paint(a_png="red")
    (folder / "a.txt").write_bytes(data := text.encode(encoding))
    report = folder.caption(existing="append", write_metadata=True)
    assert "a.txt is not UTF-8, so it was left" in str(report) and not folder.pipeline.manager.residents()
    assert (folder / "a.txt").read_bytes() == data and not (folder / "metadata.jsonl").exists()
    assert folder.caption(existing="overwrite").written == 1 and folder.undo().restored == ["a.txt"]
    assert (folder / "a.txt").read_bytes() == data


@pytest.mark.parametrize("existing", ["overwrite", "append"])
def test_a_correction_is_kept_until_it_is_named(folder, existing):
    folder.paint(a_png="red", b_png="blue")
    folder.caption(existing=existing)
    (folder / "a.txt").write_text("my correction")
    (folder / "b.txt").write_bytes(b"\xef\xbb\xbf#0000ff\r\n")  # only opened and saved
    report = folder.caption(existing=existing, max_image_side=512)
    assert (report.written, report.skips) == (1, {Skip.CORRECTED: ["a.png"]})
    assert folder.caption(existing=existing, only="a").written == 1
    assert folder.captions()["a"] == {"overwrite": "#ff0000", "append": "my correction, #ff0000"}[existing]
    (folder / "a.txt").write_text("again")
    assert folder.caption(existing=existing, only="a", seed=9).written == 0 and folder.captions()["a"] == "again"


def test_an_edit_during_the_run_is_kept(folder):
    folder.paint(a_png="red")
    edit = lambda event: getattr(event, "stage", "") == "file" and (folder / "a.txt").write_text("quick")  # noqa: E731
    assert folder.caption(existing="overwrite", emit=edit).skips == {Skip.CHANGED: ["a.png"]}
    assert folder.captions() == {"a": "quick"}


@pytest.mark.parametrize("existing", ["overwrite", "append"])
def test_what_changed_is_redone_though_a_bad_file_is_there(folder, existing):
    folder.paint(a_png="red", b_png="blue")
    (folder / "c.png").write_bytes(b"corrupt")
    assert folder.caption(existing=existing).written == 2
    folder.paint(a_png="lime")
    assert folder.caption().skips == {Skip.OTHER_PICTURE: ["a.png"], Skip.DONE: ["b.png"]}
    assert folder.caption(existing=existing, device="cpu").written == 1
    for change in ({"max_image_side": 256}, {"lora_strength": 0.5}, {"temperature": 0.1}):
        assert folder.caption(**change).skips == {Skip.OTHER_SETTINGS: ["a.png", "b.png"]}
        assert folder.caption(existing=existing, **change).written == 2
    assert folder.captions() == {"a": "#00ff00", "b": "#0000ff"}


def test_a_new_trigger_takes_no_model(folder):
    folder.paint(a_png="red")
    folder.caption(existing="overwrite", trigger_word="old")
    folder.pipeline.manager.unload()
    assert folder.caption(existing="overwrite", trigger_word="new", suffix="photo").written == 1
    assert folder.captions() == {"a": "new, #ff0000 photo"} and not folder.pipeline.manager.residents()


@pytest.mark.parametrize(
    ("trigger", "text", "caption"),
    [
        ("ohwx, woman", "ohwx, woman, red hat", "ohwx, woman, red hat"),
        ("ohwx, woman,", "1girl, woman, red hat", "ohwx, woman, 1girl, red hat"),
        ("ohwx, woman", "ohwx standing", "ohwx, woman, standing"),
        ("ohwx", "Ohwx woman in a hat.", "ohwx woman in a hat."),
        ("ohwx woman", "ohwx woman in a hat.", "ohwx woman in a hat."),
        ("cat", "cat's whiskers, (cat, fur:1.2)", "cat, cat's whiskers, (cat, fur:1.2)"),
        ("v1", "v1.5 of a car", "v1, v1.5 of a car"),
    ],
)
def test_the_trigger_stands_once(trigger, text, caption):
    assert with_trigger(text, trigger) == with_trigger(caption, trigger) == caption


def test_a_trigger_that_a_person_placed_stays_there(folder):
    folder.paint(a_png="red")
    (folder / "a.txt").write_text("photo of ohwx woman")
    folder.caption(existing="append", trigger_word="ohwx")
    assert folder.captions() == {"a": "photo of ohwx woman, #ff0000"}


def test_appended_tags_do_not_repeat_earlier_ones(folder):
    folder.paint(a_png="red")
    (folder / "a.txt").write_text("A girl. long_hair, Smile")
    folder.caption("smile, long hair, hat", existing="append", trigger_word="hat")
    assert folder.captions() == {"a": "hat, A girl. long_hair, Smile"}


@pytest.mark.parametrize("order", ["sentence tags", "tags sentence"])
def test_one_job_overwrites_and_another_appends(folder, order):
    folder.paint(a_png="red")
    (folder / "a.txt").write_text("old")
    jobs = {
        "sentence": lambda: folder.caption("A fox.", existing="overwrite", trigger_word="ohwx", keeps_appended=True),
        "tags": lambda: folder.caption("fox, snow", existing="append", output="tags"),
    }
    for written in (2, 0, 0):
        assert sum(jobs[name]().written for name in order.split()) == written
        assert folder.captions() == {"a": "ohwx, A fox. fox, snow"}
    assert folder.caption("A fox.", existing="overwrite", trigger_word="ohwx").written == 0
    folder.caption("Afresh.", existing="overwrite")
    assert folder.captions() == {"a": "Afresh."}


def test_a_cut_caption_is_ended_flagged_and_redone_with_more_tokens(folder):
    folder.paint(a_png="red")
    said = ["A fox.", " It", " si", "ts."]
    assert "a higher max_new_tokens redoes them: a.png" in str(folder.caption(said, max_new_tokens=3))
    assert folder.captions() == {"a": "A fox."} and folder.caption(said, max_new_tokens=3).written == 0
    assert not folder.caption(said).flaws and folder.captions() == {"a": "A fox. It sits."}


def test_a_loop_is_retried_and_never_saved(folder):
    folder.paint(a_png="red")
    [problem] = folder.caption(prompt=script(say=["A fox."], loops_below=2)).problems
    assert problem.startswith("a.png: The model kept repeating itself") and folder.captions() == {}
    assert not folder.caption(prompt=script(say=["A fox."], loops_below=0.1)).problems
    assert folder.captions() == {"a": "A fox."}


def test_a_schema_gives_real_json_or_a_real_caption(folder):
    folder.paint(a_png="red")
    schema = parse_schema("about\ntags: list\nis_indoors: yes/no\nnight: yes/no")
    answer = {"about": "A  fox.", "tags": ["red", "fur"], "is_indoors": False, "night": True}
    folder.caption(json.dumps(answer), schema=schema)
    assert json.loads(folder.captions()["a"]) == answer
    assert "a.txt holds JSON" in str(folder.caption(existing="append"))
    folder.caption(json.dumps(answer), schema=schema, trigger_word="ohwx", existing="overwrite")
    assert folder.captions() == {"a": "ohwx, A fox. red, fur, night"}
    with pytest.raises(InputError, match=r"\.json caption"):
        folder.caption(schema=schema, trigger_word="ohwx", extension="json")


@pytest.mark.parametrize(("code", "after"), [(errno.EROFS, 0), (errno.ENOSPC, 0), (errno.ENOSPC, 3)])
def test_a_disk_that_takes_nothing_stops_the_run_at_once(folder, monkeypatch, code, after):
    folder.paint(**{f"{n}_png": "red" for n in range(100)})
    sync = os.fsync

    def fail(descriptor):
        if len(folder.captions()) >= after:
            raise OSError(code, os.strerror(code))
        sync(descriptor)

    monkeypatch.setattr(storage.os, "fsync", fail)
    with pytest.raises(StorageError, match=f"Nothing can be saved in .*{os.strerror(code)}"):
        folder.caption()
    assert len(folder.report.waiting) == 100 - after and bool(folder.pipeline.manager.residents()) == bool(after)
    monkeypatch.setattr(storage.os, "fsync", sync)
    assert folder.caption().written == 100 - after


@pytest.mark.skipif(os.name == "nt", reason="It needs a limit on the size of files.")
def test_so_does_a_real_limit_on_writing(folder):
    folder.paint(a_png="red")
    words = ["sh", "-c", 'ulimit -f 8; exec "$@"', "-", sys.executable, "-B", ROOT, "caption", folder.path]
    ended = subprocess.run(words, capture_output=True, text=True)
    assert (
        ended.returncode == 1
        and "Error: Nothing can be saved in" in ended.stderr
        and os.listdir(folder.path) == ["a.png"]
    )


def test_subfolders_videos_and_metadata(folder):
    (folder / "10_cat").mkdir()
    Pillow.new("RGB", (40, 40), "red").save(folder / "10_cat" / "a.png")
    with pytest.raises(InputError, match="switch recursive on"):
        folder.caption()
    red_then_blue(folder / "clip.mp4")
    before = b'{"file_name": "10_cat/a.png", "rating": 5}\r\n{"file_name":"10_cat/a.png","text":"second"}\r\n'
    (folder / "metadata.jsonl").write_bytes(before)
    assert "Subfolders hold 1 more" in str(folder.caption())
    folder.caption(recursive=True, write_metadata=True)
    first, second, clip = map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines())
    assert first == {"file_name": "10_cat/a.png", "rating": 5, "text": "#ff0000"} and second["text"] == "second"
    assert clip["file_name"] == "clip.mp4" and clip["text"].count("#") == 12
    folder.undo()
    assert (folder / "metadata.jsonl").read_bytes() == before and list(folder.captions()) == ["clip"]


def test_a_folder_may_be_copied_and_its_files_renamed(folder):
    (folder / "10_cat").mkdir()
    for name, colour in (("a", "red"), ("b", "blue")):
        Pillow.new("RGB", (40, 40), colour).save(folder / "10_cat" / f"{name}.png")
        (folder / "10_cat" / f"{name}.txt").write_text(f"my {colour}")
    folder.caption(prompt=script(label="x"), existing="append", recursive=True)
    folder.path = shutil.copytree(folder.path, folder.path.with_name("copy"), copy_function=shutil.copyfile)
    (folder / "10_cat").rename(folder / "20_cat")
    for extension in ("png", "txt"):
        (folder / "20_cat" / f"b.{extension}").rename(folder / "20_cat" / f"001.{extension}")
    assert folder.caption(prompt=script(label="x"), existing="append", recursive=True, seed=1).skipped == 2
    folder.undo()
    assert folder.captions()["20_cat/a"] == "my red"


def test_links_out_of_the_allowed_folders_are_neither_read_nor_written(folder, tmp_path):
    Pillow.new("RGB", (40, 40)).save(tmp_path / "secret.png")
    folder.paint(b_png="red", c_png="red")
    (tmp_path / "outside.txt").write_text("private")
    for link, target in (("a.png", "secret.png"), ("b.txt", "outside.txt"), ("c.tags", "outside.txt")):
        (folder / link).symlink_to(tmp_path / target)
    assert len(folder.caption(prompt="{tags}", existing="append").problems) == 3
    assert folder.captions() == {"b": "private"}
    with pytest.raises(InputError, match="outside the folders"):
        folder.caption(output_folder=str(tmp_path / "out"))


@pytest.mark.parametrize("extension", ["py", ".png", "../x.txt", "bat", "txt:stream", "safetensors", "toml"])
def test_only_a_captions_extension_is_taken(folder, extension):
    with pytest.raises(InputError, match="not a caption's extension"):
        folder.caption(extension=extension)


def test_hints_are_the_tags_from_before_we_wrote(folder, monkeypatch):
    seen = prompts_of(folder, monkeypatch)
    folder.paint(a_png="red", b_png="blue", c_png="lime")
    (folder / "a.tags").write_bytes("fox,\r\n{folder}".encode("utf-16"))
    (folder / "a.txt").write_text("not this")
    (folder / "b.txt").write_text("1girl, 着物", "utf-8")
    prompt = '{tags}|{filename}|{folder}|{other} {"a": {tags}} {}'
    for side in (512, 256):
        report = folder.caption(prompt=prompt, existing="overwrite", max_image_side=side)
    assert seen == 2 * [
        f'{tags}|{name}.png|田中 é|{{other}} {{"a": {tags}}} {{}}'
        for name, tags in zip("abc", ("fox, {folder}", "1girl, 着物", ""), strict=True)
    ]
    assert "Warning (1×): {tags} was empty" in str(report)
    (folder / "a.tags").write_text("wolf")
    assert folder.caption(prompt=prompt, existing="overwrite", max_image_side=256).written == 1


def test_a_trial_into_another_folder(folder):
    (folder / "0.png").write_bytes(b"corrupt")
    folder.paint(a_png="red", b_png="red", c_png="red")
    options = {"extension": ".caption", "output_folder": "out/é", "max_words": 4, "trigger_word": "ohwx"}
    report = folder.caption("A fox. It sits down.", limit=2, **options)
    assert "The limit was reached after" in str(report) and list(report.waiting) == ["c.png"]
    assert folder.caption("A fox. It sits down.", **options).written == 1 and len(os.listdir(folder.path)) == 4
    out = folder.allowed[0] / "out" / "é"
    assert [path.read_text() for path in out.glob("*.caption")] == ["ohwx, A fox."] * 3
    assert folder.undo(**options).removed == ["c.caption"]


def test_only_takes_names_and_patterns():
    names = ["a.png", "a[1].png", "a1.png", "sub/a.png", "sub/IMG_2.JPG", "x, y.png"]
    assert select(names, "a.png") == ({"a.png"}, [])
    assert select(names, "a[1]\r\nx, y.png\n") == ({"a[1].png", "x, y.png"}, [])
    assert select(names, 'img_*, "A1.PNG", gone') == ({"sub/IMG_2.JPG", "a1.png"}, ["gone"])
    assert select(names, "sub\\*")[0] == {"sub/a.png", "sub/IMG_2.JPG"}


def test_a_redo_gives_another_answer_once(folder):
    folder.paint(a_png="red", b_png="blue")
    folder.caption(prompt=script(label="x"))
    before = folder.captions()
    assert folder.caption(prompt=script(label="x"), only="a.png").written == 1
    assert folder.captions()["a"] != before["a"] and folder.captions()["b"] == before["b"]
    assert folder.caption(prompt=script(label="x"), only="a.png").skips == {Skip.REDONE: ["a.png"]}
    assert folder.caption(prompt=script(label="x"), only="a.png", seed=1).written == 1
    with pytest.raises(InputError, match=r"matches only: c\.png"):
        folder.caption(only="c.png")


def test_undo_goes_back_run_by_run_and_spares_later_edits(folder, capsys):
    folder.paint(a_png="red", b_png="blue", c_png="lime")
    (folder / "a.txt").write_bytes(mine := "mine é\r\n".encode("utf-16"))
    command = ["caption", str(folder.path), "--model", folder.job.model]
    assert cli.main([*command, "--existing", "append", "--limit", "2"]) == 0
    assert cli.main([*command, "--prompt", "Again.", "--existing", "overwrite", "--only", "a", "--only", "c*"]) == 0
    (folder / "b.txt").write_text("corrected")
    assert cli.main([*command, "--undo"]) == 0 and folder.captions() == {"a": "mine é, #ff0000", "b": "corrected"}
    assert cli.main([*command, "--undo"]) == 0 and (folder / "a.txt").read_bytes() == mine
    assert cli.main([*command, "--undo"]) == 1 and (folder / "b.txt").read_text() == "corrected"
    said = capsys.readouterr()
    assert "so kept (1): b.txt" in said.out and "nothing to undo" in said.err


def test_someone_elses_record_cannot_write_elsewhere(folder):
    folder.paint(a_png="red", b_png="red")
    folder.caption()
    with sqlite3.connect(folder / RECORD) as record:
        for old, new in ((b"a.txt", b"../x.txt"), (b"b.txt", b"run.bat")):
            record.execute("UPDATE versions SET name = ?, before = ? WHERE name = ?", (new, b"planted", old))
    assert len(folder.undo().kept) == 2
    assert not (folder / "run.bat").exists() and not (folder.path.parent / "x.txt").exists()


def test_a_damaged_record_stops_the_run_and_says_what_to_do(folder):
    folder.paint(a_png="red")
    folder.caption(existing="append")
    (folder / RECORD).write_bytes(assets.CAT.read_bytes())
    with pytest.raises(StorageError, match=r"is damaged.*Delete it"):
        folder.caption(existing="append")
    (folder / RECORD).unlink()
    folder.caption(existing="append")
    assert folder.captions() == {"a": "#ff0000"}


def test_a_suffix_stands_once_however_many_runs_append(folder):
    folder.paint(a_png="red")
    for answer in ("A fox sits.", "It is night."):
        folder.caption(answer, existing="append", suffix="film grain")
    assert folder.captions() == {"a": "A fox sits. film grain, It is night."}


def test_metadata_that_a_run_has_outdated_is_named(folder):
    folder.paint(a_png="red")
    assert "metadata.jsonl" not in str(folder.caption("A fox.", write_metadata=True))
    assert "metadata.jsonl still has the earlier" in str(folder.caption("A dog.", existing="overwrite"))
