"""Repositories and folders of GGUFs, as quantisers publish them and as users pile them up."""

import pytest
from support.samples import gguf_file, projector_file, write_files

from resident_llm.core.errors import ModelError, UnsupportedError
from resident_llm.core.settings import Folders
from resident_llm.core.values import GIB
from resident_llm.models.sources.on_disk import local_models
from resident_llm.planning.demand import require_senses


def model(name="Model", architecture="llama", size=2 * GIB, **values):
    return gguf_file(size, architecture, {"name": name}, **{"tensors": 6, **values})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("M-MXFP4_MOE.gguf", model),
        ("M-NVFP4.gguf", model),
        ("M-Q4_K_M-imat.gguf", model),
        ("M-APEX-Compact.gguf", model),
        ("dflash-M-Q4_K_M.gguf", lambda: model("Draft", "dflash")),
        ("eagle3-M-Q4_K_M.gguf", lambda: model("Draft", "eagle3")),
        ("M-small-Q4_K_M.gguf", lambda: model("Draft", "gemma4-assistant")),
        ("MTP/M-Q4_K_M-MTP.gguf", lambda: model(block_count=33, nextn_predict_layers=1)),
        ("calibration.gguf", lambda: gguf_file(general={"type": "imatrix"})),
    ],
)
def test_other_builds_and_helpers_do_not_make_several_models(hub, resolve, name, content):
    hub.add("a/b", {"M-Q4_K_M.gguf": model(nextn_predict_layers=1), "M-Q8_0.gguf": model(), name: content()})
    assert resolve("a/b").weights == resolve("a/b:Q4_K_M").weights == "M-Q4_K_M.gguf"


@pytest.mark.parametrize("other", [("Uncensored", "Q8_0"), ("Model", "Q4_K_M")])
def test_two_fine_tunes_still_need_a_choice(hub, resolve, other):
    hub.add("a/b", {"M-Q4_K_M.gguf": model(), f"M-uncensored-{other[1]}.gguf": model(other[0])})
    with pytest.raises(ModelError, match=r"several models.*a/b:M-Q4_K_M.gguf or a/b:M-uncensored"):
        resolve("a/b")


def test_a_build_is_found_however_it_is_spelt(hub, resolve):
    hub.add("a/i1", {f"M.i1-{kind}.gguf": model() for kind in ("Q4_K_M", "Q6_K")} | {"M.imatrix.gguf": b"x"})
    hub.add("a/k", {f"M-{kind}.gguf": model() for kind in ("Q4_K", "Q8_0", "F16")})
    assert resolve("a/i1:i1-Q6_K").weights == resolve("a/i1", quantization="i1-q6_k").weights == "M.i1-Q6_K.gguf"
    assert resolve("a/k").weights == resolve("a/k", quantization="4bit").weights == "M-Q4_K.gguf"


def test_whoever_has_the_build_that_the_first_release_chose_keeps_it(hub, resolve):
    hub.add("a/k", {f"M-{kind}.gguf": model() for kind in ("Q4_K", "Q8_0")})
    write_files(resolve("a/k:Q8_0").snapshot.folder, {"M-Q8_0.gguf": b"as if it were whole"})
    assert resolve("a/k").weights == "M-Q8_0.gguf"


def test_a_drafter_is_no_model(hub, resolve):
    hub.add("a/b", {"M-Q8_0.gguf": model("Draft", "dflash")})
    with pytest.raises(ModelError, match="is a drafter, not a model"):
        resolve("a/b")


@pytest.fixture
def paired(resolve, tmp_path):
    def projectors(files):
        write_files(tmp_path / "LLM", files)
        names = [name.removeprefix("local:") for name in local_models(Folders(tmp_path, (tmp_path / "LLM",)))]
        return {name: resolve(f"local:{name}").projector for name in names if name in files}

    return projectors


def test_a_shared_folder_is_paired_by_what_the_headers_say(paired):
    assert paired(
        {
            "x-hf-llava.Q6_K.gguf": model("X", size=0),
            "x-llava-mmproj-model-f16.gguf": projector_file(width=0, projector_type="mlp"),
            "Qwen3.5-4B-Q4_K_M.gguf": model("Qwen", "qwen35", 0),
            "a-fine-tune.gguf": model("Tuned", "qwen35", 0),
            "mmproj-F16.gguf": projector_file(projector_type="qwen3vl_merger"),
            "gemma-4-E4B.gguf": model("Gemma", "gemma4", 0),
            "eyes.gguf": projector_file(vision__projector_type="gemma4v"),
            "Qwen3-4B.gguf": model("Text", "qwen3", 0),
            "plain.gguf": model("Plain", size=0),
        }
    ) == {
        "x-hf-llava.Q6_K.gguf": "x-llava-mmproj-model-f16.gguf",
        "Qwen3.5-4B-Q4_K_M.gguf": "mmproj-F16.gguf",
        "a-fine-tune.gguf": "mmproj-F16.gguf",
        "gemma-4-E4B.gguf": "eyes.gguf",
        "Qwen3-4B.gguf": "",
        "plain.gguf": "",
    }


def test_a_build_in_a_folder_of_its_own_finds_the_projector_above(paired):
    files = {"m/Q8_0/m-Q8_0.gguf": model(size=0), "m/mmproj-F16.gguf": projector_file()}
    assert paired(files) == {"m/Q8_0/m-Q8_0.gguf": "mmproj-F16.gguf"}


def test_where_it_is_not_sure_the_candidates_are_named(paired, resolve):
    files = {f"mmproj-{name}.gguf": projector_file(projector_type="qwen3vl_merger") for name in ("one", "two")}
    assert paired({**files, "q.gguf": model("Q", "qwen35", 0)}) == {"q.gguf": ""}
    with pytest.raises(UnsupportedError, match=r"mmproj-one.gguf or mmproj-two.gguf .* set that as projector"):
        require_senses(resolve("local:q.gguf"), frozenset({"image"}))
    assert "image" in resolve("local:q.gguf", projector="mmproj-two.gguf").modalities


def test_a_gguf_needs_no_ending(paired):
    assert paired({"sha256-0a1b": model(size=0), "README": b"text", "a.gguf.part": model(size=0)}) == {
        "sha256-0a1b": ""
    }


def test_pieces_of_a_cut_file_come_with_advice(hub, resolve, tmp_path):
    pieces = {f"M.Q8_0.gguf.part{number}of2": gguf_file() for number in (1, 2)}
    hub.add("a/only", pieces)
    hub.add("a/too", {**pieces, "M.Q4_K_M.gguf": model()})
    write_files(tmp_path / "LLM", pieces)
    for typed in ("a/only", "a/too:Q8_0", "local:M.Q8_0.gguf.part1of2"):
        with pytest.raises(ModelError, match=r"Join the 2 pieces, in order, into M\.Q8_0\.gguf"):
            resolve(typed)
