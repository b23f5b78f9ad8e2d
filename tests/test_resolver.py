"""From a typed name to a pinned profile, against a Hub on loopback."""

import json

import pytest
from support.samples import colour, gguf_file, model_files, projector_file, request, safetensors, write_files

from resident_llm.core.errors import HubError, InputError, ModelError, StorageError, UnsupportedError
from resident_llm.core.options import Sampling
from resident_llm.core.settings import Folders
from resident_llm.core.values import GIB, Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_profiles import catalogue, estimate
from resident_llm.llm_resolver import catalogue_builds
from resident_llm.llm_staging import require_room
from resident_llm.models.references import Elsewhere, Local, Named, OnHub, parse_reference
from resident_llm.models.sources.on_disk import local_models

COMMIT = "a" * 40


def names(profile):
    return sorted(file.name for file in profile.snapshot.files)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (" Qwen3.5-4B\n", Named("qwen3.5-4b")),
        ("qwen3.5-4b:Q8_0", Named("qwen3.5-4b", "Q8_0")),
        ('"a/b"', OnHub("a/b")),
        (f"a/b@{COMMIT}:Q4_K_M", OnHub("a/b", COMMIT, "Q4_K_M")),
        ("a/b@refs/pr/3", OnHub("a/b", "refs/pr/3")),
        ("https://huggingface.co/a/b/?library=x#top", OnHub("a/b")),
        ("hf.co/a/b:Q8_0", OnHub("a/b", "main", "Q8_0")),
        ("https://huggingface.co/a/b/tree/v2", OnHub("a/b", "v2")),
        ("https://huggingface.co/a/b/resolve/main/q/x%20y.gguf?download=true", OnHub("a/b", "main", "q/x y.gguf")),
        ("local:田中/x.gguf", Local("田中/x.gguf")),
        ("endpoint:ollama/library/qwen:4b", Elsewhere("endpoint", "ollama", "library/qwen:4b")),
    ],
)
def test_reads_each_form_of_reference(typed, expected):
    assert parse_reference(typed) == expected


@pytest.mark.parametrize(
    "typed",
    ["", " \n", "a/b/c", "../x", "a/..", "a/b@", "a/b@../x", "a b/c", "a--b/c", "a\0/b",
     "/etc/passwd", "C:\\x.gguf", "endpoint:x",
     "https://example.invalid/a/b", "https://huggingface.co/datasets/a/b", "https://huggingface.co/a"],
)  # fmt: skip
def test_refuses_a_malformed_reference(typed):
    with pytest.raises(InputError):
        parse_reference(typed)


def test_catalogue_entries_are_references_and_a_typo_gets_a_suggestion():
    for name, entry in catalogue().items():
        assert catalogue_builds(Named(name)) == {form: parse_reference(build) for form, build in entry.builds.items()}
    with pytest.raises(InputError, match=r"Did you mean smolvlm-256m\?"):
        catalogue_builds(Named("smolvlm256m"))


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": float("nan")},
        {"temperature": -1},
        {"top_p": 0},
        {"max_new_tokens": 0},
        {"seed": 2**64},
        {"min_p": float("inf")},
    ],
    ids=str,
)
def test_a_value_out_of_range_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Sampling(**options)


def test_pins_the_commit_and_lists_only_needed_files(hub, resolve):
    extras = {
        "README.md": b"x",
        "pytorch_model.bin": b"x",
        "modeling.py": b"x",
        "onnx/config.json": b"{}",
        "consolidated.safetensors": b"x",
    }
    commit = hub.add("a/b", model_files(vision_config={}) | extras)
    profile = resolve("a/b")
    assert profile.reference == f"a/b@{commit}"
    assert names(profile) == ["config.json", "model.safetensors", "tokenizer_config.json"]
    assert (profile.modalities, profile.shape.context, profile.parameters) == ({"text", "image"}, 32_768, 1000)


def test_a_pin_holds_without_the_hub_until_it_is_updated(hub, resolve):
    first = hub.add("a/b", model_files())
    resolve("a/b")
    second = hub.add("a/b", model_files(2000))
    hub.requests.clear()
    assert resolve("a/b").snapshot.commit == resolve(f"A/B@{first}").snapshot.commit == first
    assert hub.requests == []
    assert resolve("a/b", update=True).snapshot.commit == resolve("a/b").snapshot.commit == second
    assert resolve(f"a/b@{first}").parameters == 1000


def test_estimates_a_hybrid_models_cache_from_its_attention_layers(hub, resolve):
    text = {
        "num_hidden_layers": 32,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8,
    }
    hub.add("a/b", model_files(4 * 10**9, text_config=text))
    hub.add(
        "a/g",
        {
            "m-Q4_K_M.gguf": gguf_file(
                2 * GIB,
                block_count=32,
                full_attention_interval=4,
                attention__head_count_kv=4,
                attention__key_length=256,
            )
        },
    )
    assert estimate(resolve("a/b"), 1024, 0).weights == 8 * 10**9
    assert estimate(resolve("a/b"), 1024, 0).cache == estimate(resolve("a/g"), 1024, 0).cache == 32 * 2**20


def test_chooses_quantisation_shards_and_projector(hub, resolve):
    files = {
        f"m-{name}.gguf": gguf_file(size * GIB)
        for name, size in (("Q2_K", 1), ("Q4_K_M", 2), ("UD-Q5_K_XL", 3), ("Q8_0", 4))
    }
    files |= {f"BF16/m-BF16-0000{number}-of-00002.gguf": gguf_file(4 * GIB) for number in (1, 2)}
    hub.add(
        "a/g", files | {"mmproj-F32.gguf": projector_file(), "mmproj-F16.gguf": projector_file(), "imatrix.gguf": b"x"}
    )
    assert names(resolve("a/g")) == ["m-Q4_K_M.gguf", "mmproj-F16.gguf"]
    assert names(resolve("a/g:q5_k_xl", projector="mmproj-F32.gguf")) == ["m-UD-Q5_K_XL.gguf", "mmproj-F32.gguf"]
    assert names(resolve("a/g", quantization="8bit", projector="none")) == ["m-Q8_0.gguf"]
    assert names(resolve("a/g:BF16"))[:2] == ["BF16/m-BF16-00001-of-00002.gguf", "BF16/m-BF16-00002-of-00002.gguf"]
    assert names(resolve(resolve("a/g:Q2_K").reference)) == ["m-Q2_K.gguf", "mmproj-F16.gguf"]
    with pytest.raises(ModelError, match=r"no Q3_K build. It has BF16, Q2_K"):
        resolve("a/g:Q3_K")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"config.json": b"{}", "pytorch_model.bin": b"x"}, "only pickle files"),
        ({"README.md": b"x"}, "no model weights"),
        (model_files(model_file="model.py"), "code from its repository"),
        (model_files(is_encoder_decoder=True), "not a chat model"),
        (model_files() | {"config.json": b"{oops"}, r"config.json .* damaged"),
        (model_files() | {"../../evil.json": b"{}"}, "unsafe"),
        (model_files() | {"C:evil.json": b"{}"}, "unsafe"),
        (model_files() | {"nul.json": b"{}"}, "unsafe"),
        (model_files() | {"Config.json": b"{}"}, "differ only in case"),
        ({"a-Q8_0.gguf": b"x", "b-Q8_0.gguf": b"x"}, "several models"),
        ({"a.gguf": b"<html>"}, "not a GGUF"),
    ],
)
def test_refuses_a_repository_with_the_reason_and_keeps_nothing(hub, resolve, home, files, reason):
    hub.add("a/b", files)
    with pytest.raises(ModelError, match=reason):
        resolve("a/b")
    assert not home.exists()


def test_security_findings_refuse_unless_only_an_unused_file_is_suspicious(hub, resolve):
    hub.add("a/b", model_files() | {"training_args.bin": b"x"})
    for findings in ({"training_args.bin": "unsafe"}, {"model.safetensors": "suspicious"}):
        hub.findings = findings
        with pytest.raises(ModelError, match="security scan"):
            resolve("a/b")
    hub.findings = {"training_args.bin": "suspicious"}
    assert "training_args.bin" not in names(resolve("a/b"))


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ((403, "GatedRepo"), "Accept its terms"),
        ((401, "RepoNotFound"), "Check the spelling"),
        ((403, ""), "refused access"),
        ((404, "RevisionNotFound"), "after @"),
    ],
)
def test_a_hub_refusal_says_what_to_do_and_hides_the_token(hub, resolve, refusal, advice):
    hub.refusals["a/b"] = refusal
    with pytest.raises(HubError, match=advice) as raised:
        resolve("a/b")
    assert hub.tokens == {"Bearer hf_secret_for_tests"}
    assert "hf_secret" not in str(raised.getrepr())


def test_download_limit_and_free_disk_are_checked(hub, resolve):
    hub.add("a/big", model_files(60 * 10**9))
    hub.add("a/vast", model_files(10**15))
    with pytest.raises(ModelError, match=r"111.8 GiB download, over the limit of 96 GiB"):
        require_room([resolve("a/big").snapshot], 96)
    with pytest.raises(StorageError, match="the disk has"):
        require_room([resolve("a/vast").snapshot], 10**9)


def test_bad_requests_fail_before_any_download(hub, scripted, pipeline, home):
    hub.add("a/text", model_files())
    hub.add("a/custom", model_files(model_type="custom", auto_map={"AutoModel": "code.Model"}))
    hub.add("a/unknown", model_files(model_type="novel"))
    for model, asked, error, reason in (
        ("a/text", request("?", colour("red")), UnsupportedError, "does not take images"),
        ("a/custom", request("?"), ModelError, "code from its repository"),
        ("a/unknown", request("?"), UnsupportedError, "architecture 'novel'"),
    ):
        with pytest.raises(error, match=reason):
            pipeline.answer(Job(model), [asked], Watcher())
    assert not list(home.rglob("*.safetensors*"))


def test_an_incomplete_local_model_names_what_is_missing(resolve, tmp_path):
    index = json.dumps(
        {"weight_map": {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}}
    ).encode()
    one_shard = {"config.json": b'{"model_type": "llama"}', "model-00001-of-00002.safetensors": safetensors(10)}
    write_files(tmp_path / "LLM/indexed", one_shard | {"model.safetensors.index.json": index})
    write_files(tmp_path / "LLM/unindexed", one_shard)
    write_files(tmp_path / "LLM/short", model_files(weights=safetensors(1000)[:-1]))
    write_files(
        tmp_path / "LLM",
        {"short.gguf": gguf_file()[:-500], "stub.gguf": gguf_file()[:60], "x-00001-of-00002.gguf": gguf_file()},
    )
    for name, reason in (
        ("indexed", "model-00002-of-00002.safetensors is missing"),
        ("unindexed", "model-00002-of-00002.safetensors is missing"),
        ("short", "cut short"),
        ("short.gguf", "cut short"),
        ("stub.gguf", "cut short"),
        ("x-00001-of-00002.gguf", "x-00002-of-00002.gguf is missing"),
    ):
        with pytest.raises(ModelError, match=reason):
            resolve(f"local:{name}")


def test_a_gguf_without_its_projector_says_so(home, pipeline, tmp_path):
    write_files(tmp_path, {"vision.gguf": gguf_file()})
    with pytest.raises(UnsupportedError, match="mmproj projector file is missing"):
        pipeline.answer(Job(str(tmp_path / "vision.gguf")), [request("?", colour("red"))], Watcher())


def test_a_shared_folder_pairs_each_model_with_its_own_projector(resolve, tmp_path, home):
    files = {"eye-Q8_0.gguf": gguf_file(), "mmproj-eye-F16.gguf": projector_file(), "text-Q8_0.gguf": gguf_file()}
    write_files(
        tmp_path / "LLM", files | {"wide.gguf": gguf_file(embedding_length=128), "mmproj-wide.gguf": projector_file()}
    )
    write_files(tmp_path / "text_encoders/sub", {"encoder.gguf": gguf_file()})
    assert [resolve(f"local:{name}.gguf").projector for name in ("eye-Q8_0", "text-Q8_0", "wide")] == [
        "mmproj-eye-F16.gguf",
        "",
        "",
    ]
    assert resolve("local:sub\\encoder.gguf").format == "gguf"
    listed = local_models(Folders(home, (tmp_path / "LLM",), (tmp_path / "text_encoders",)))
    assert list(listed) == ["local:eye-Q8_0.gguf", "local:text-Q8_0.gguf", "local:wide.gguf", "local:sub/encoder.gguf"]


def test_a_workflow_cannot_name_a_model_outside_the_model_folders(resolve, tmp_path):
    write_files(tmp_path, {"outside.gguf": gguf_file(), "LLM/inside.gguf": gguf_file()})
    for typed in (
        "../outside.gguf",
        "..\\outside.gguf",
        str(tmp_path / "outside.gguf"),
        "C:outside.gguf",
        "",
        "\\\\host\\share",
    ):
        with pytest.raises(InputError, match="inside a model folder"):
            resolve(f"local:{typed}")


def test_a_name_as_ollama_has_it_suggests_that_model():
    with pytest.raises(InputError, match=r"Did you mean smollm2-135m\?"):
        catalogue_builds(parse_reference("smollm2:135m"))
