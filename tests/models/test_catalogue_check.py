"""`models check`, against a Hub on loopback."""

from support.samples import gguf_file, model_files

from resident_llm import cli

SHAPE = {"embedding_length": 576, "context_length": 8192}


def test_it_names_what_is_untrue_and_downloads_no_weights(hub, home, capsys):
    plain = model_files(135_000_000, hidden_size=576, max_position_embeddings=8192)
    hub.add("HuggingFaceTB/SmolLM2-135M-Instruct", plain, "12fd25f77366fa6b3b4b768ec3050bf629380bac")
    for files, verdict in (
        ({"m-Q8_0.gguf": gguf_file(145e6, **SHAPE)}, "true"),
        ({"m-Q8_0.gguf": gguf_file(200e6, **SHAPE)}, "The size of its Q8_0 weights is 0.2 GB, not 0.145."),
        ({"m-Q4_0.gguf": gguf_file(145e6, **SHAPE)}, "Its build is Q4_0, not Q8_0."),
        ({"README.md": b"moved"}, "has no model weights"),
    ):
        hub.add("bartowski/SmolLM2-135M-Instruct-GGUF", files)
        assert cli.main(["models", "check", "smollm2-135m"]) == (verdict != "true")
        gguf, safetensors = capsys.readouterr().out.splitlines()
        assert verdict in gguf and safetensors.endswith(": true")
    assert not home.exists()
