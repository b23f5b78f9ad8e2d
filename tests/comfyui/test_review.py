"""LLM Caption Folder in a real ComfyUI, and the routes of its review."""

import io
import shutil

import pytest
from PIL import Image as Pillow
from support import assets
from support.samples import red_then_blue
from support.scripted import script

from resident_llm.tasks.caption import review

MODEL = {"model": "local:smolvlm-Q8_0.gguf", "preset": "none", "temperature": 0, "max_new_tokens": 6}


@pytest.fixture
def dataset(comfy, request):
    (path := comfy.input / request.node.originalname).mkdir()
    for name in ("a", "b"):
        Pillow.new("RGB", (900, 600), "red").save(path / f"{name}.png")
    yield path
    shutil.rmtree(path)


def call(comfy, route, dataset, **body):
    return comfy.post(f"/resident_llm/{route}", {"folder": dataset.name, **body})


def listed(comfy, dataset):
    return {entry["name"]: entry for entry in call(comfy, "captions", dataset).json()["entries"]}


def test_each_kind_of_fault_is_flagged(folder):
    folder.paint(**{f"{name}_png": "red" for name in ("cut", "loop", "same", "too", "fine", "latin", "none", "no")})
    (folder / "bad.png").write_bytes(b"corrupt")
    folder.caption(["A fox.", " It"], max_new_tokens=2, only="cut, bad")
    for name, text in {"loop": "It is red. " * 9, "same": "A dog", "too": "a dog\n", "fine": "A cat"}.items():
        (folder / f"{name}.txt").write_text(text)
    (folder / "no.txt").write_text("I'm sorry, but I can't help with that.")
    (folder / "latin.txt").write_bytes("déjà vu, café".encode("cp1252"))
    with folder.store() as store:
        entries = {entry.name[:-4]: entry for entry in review.entries(store)}
    assert {name: entry.flags for name, entry in entries.items() if entry.flags} == {
        "bad": ["failed"],
        "cut": ["cut off"],
        "latin": ["failed"],
        "loop": ["looping"],
        "no": ["refusal"],
        "none": ["no caption"],
        "same": ["duplicate"],
        "too": ["duplicate"],
    }
    assert "damaged" in entries["bad"].problem and not entries["latin"].is_editable


def test_a_mark_redoes_a_correction_unless_it_is_edited_again(folder):
    folder.paint(a_png="red")
    job = {"prompt": script(label="x"), "only": "a.png"}
    folder.caption(**job)
    for later_edit, written in (("later", 0), ("", 1)):
        (folder / "a.txt").write_text("corrected")
        with folder.store() as store:
            review.mark_for_redo(store, store.dataset.items())
        if later_edit:
            (folder / "a.txt").write_text(later_edit)
        assert folder.caption(**job).written == written


def test_saving_notices_a_file_that_changed_meanwhile(comfy, dataset):
    seen = listed(comfy, dataset)["a.png"]
    (dataset / "a.txt").write_text("from an editor")
    reply = call(comfy, "captions_save", dataset, name="a.png", text="mine é", version=seen["version"]).json()
    assert not reply["saved"] and reply["entry"]["text"] == (dataset / "a.txt").read_text() == "from an editor"
    reply = call(comfy, "captions_save", dataset, name="a.png", text="mine é", version=reply["entry"]["version"]).json()
    assert reply["saved"] and (dataset / "a.txt").read_text("utf-8") == "mine é"


def test_a_replacement_is_plain_text_and_can_be_undone(comfy, dataset):
    (dataset / "a.txt").write_bytes(before := b"a (man), a (man)\r\n")
    (dataset / "b.txt").write_bytes(legacy := "a (man), żółta".encode("cp1250"))
    reply = call(comfy, "captions_replace", dataset, names=["a.png", "b.png"], old="(man)", new=r"\1 woman")
    assert reply.json()["changed"] == 1 and "b.txt is not UTF-8" in reply.json()["notes"][0]
    assert (dataset / "a.txt").read_text() == r"a \1 woman, a \1 woman"
    assert "restored 1" in call(comfy, "captions_undo", dataset).json()["report"]
    assert [(dataset / name).read_bytes() for name in ("a.txt", "b.txt")] == [before, legacy]


def test_the_routes_keep_to_the_allowed_folders(comfy, dataset, tmp_path):
    shutil.copy(assets.CAT, tmp_path)
    (tmp_path / "cat.txt").write_text("private")
    (dataset / "link.png").symlink_to(tmp_path / "cat.png")
    (dataset / "b.txt").symlink_to(tmp_path / "cat.txt")
    red_then_blue(dataset / "clip.mp4")

    def thumbnail(name, folder=dataset.name):
        return comfy.http.get(f"{comfy.url}/resident_llm/captions_thumbnail", params={"folder": folder, "name": name})

    assert Pillow.open(io.BytesIO(thumbnail("a.png").content)).size == (320, 213) and thumbnail("clip.mp4").ok
    entries = listed(comfy, dataset)
    assert "private" not in str(entries) and "outside the allowed" in entries["b.png"]["problem"]
    refused = [
        *map(thumbnail, ("link.png", "../cat.png", str(tmp_path / "cat.png"), "b.txt", "gone.png")),
        thumbnail("cat.png", str(tmp_path)),
        *(
            call(comfy, route, dataset, folder=str(tmp_path))
            for route in ("captions", "captions_undo", "captions_history")
        ),
        call(comfy, "captions", dataset, output_folder=str(tmp_path)),
        call(comfy, "captions", dataset, extension="py"),
        *(call(comfy, "captions_save", dataset, name=name, text="x", version="") for name in ("b.png", "../cat.png")),
        call(comfy, "captions_redo", dataset, names="a.png"),
    ]
    assert [reply.status_code for reply in refused] == [400] * len(refused)
    assert (tmp_path / "cat.txt").read_text() == "private"


def test_two_nodes_share_a_folder_in_any_order_and_give_their_captions(comfy, dataset):
    def run(prompt):
        nodes = {
            "tags": {"existing": "append", "prompt": "What colour is this? One word.", "prefix": "TAG"},
            "sentence": {"existing": "overwrite", "prompt": prompt, "trigger_word": "ohwx"},
        }
        graph = {
            key: comfy.node("ResidentLLMCaptionFolder", folder=dataset.name, **MODEL, **nodes[key]) for key in nodes
        }
        graph |= {name: comfy.node("PreviewAny", source=["sentence", at]) for at, name in ((1, "texts"), (2, "names"))}
        return comfy.run(graph), [(dataset / name).read_text() for name in ("a.txt", "b.txt")]

    for prompt in ("Describe this.", "Describe this.", "Is this blue?"):
        finished, captions = run(prompt)
        assert all(text.startswith("ohwx, ") and text.count("TAG") == 1 and text.index("TAG") > 6 for text in captions)
    assert finished.outputs["names"]["text"] == ["a.png", "b.png"] and finished.outputs["texts"]["text"] == captions
