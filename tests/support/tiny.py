"""Tiny random-weight models of the large families, with their real vocabularies and chat templates."""

import json
import shutil
import sys

from . import assets, samples

_SMALL_TEXT = {
    "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 32, "initializer_range": 0.1,
}  # fmt: skip
_SMALL_QWEN_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
_LLAMA_3_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
_AS_IN_TRANSFORMERS_4 = """
import runpy, sys, torch, transformers
load = transformers.SiglipVisionModel.from_pretrained
transformers.SiglipVisionModel.from_pretrained = lambda path: torch.nn.ModuleDict({"vision_model": load(path)})
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def _vocabulary(name):
    import gguf

    fields = gguf.GGUFReader(assets.llama_cpp() / "models" / f"ggml-vocab-{name}.gguf").fields
    tokens, kinds, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges"))
    pairs = [(merge[: (at := merge.index(" ", 1))], merge[at + 1 :]) for merge in merges]
    added = [(token, kind == 3) for token, kind in zip(tokens, kinds, strict=True) if kind in (3, 4)]
    return {token: index for index, token in enumerate(tokens)}, pairs, added


def _add(tokenizer, added):
    import tokenizers

    tokenizer.add_tokens([tokenizers.AddedToken(token, special=special, normalized=False) for token, special in added])
    return tokenizer


def qwen35():
    def make(folder):
        import torch
        import transformers as tf

        vocabulary, merges, added = _vocabulary("qwen35")
        tokenizer = _add(tf.Qwen3_5Tokenizer(vocab=vocabulary, merges=merges, eos_token="<|im_end|>"), added)
        _add(tokenizer, [(f"<|{name}|>", True) for name in ("vision_start", "vision_end", "image_pad", "video_pad")])
        _add(tokenizer, [("<think>", False), ("</think>", False)])
        images = tf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 65_536, "longest_edge": 16_777_216})
        videos = tf.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25_165_824})
        tf.Qwen3VLProcessor(images, tokenizer, videos, chat_template=assets.template("Qwen3.5-4B")).save_pretrained(
            folder
        )
        text = {
            "vocab_size": len(tokenizer), "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 4,
            "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32, "initializer_range": 0.1,
            "tie_word_embeddings": True, "linear_key_head_dim": 32, "linear_value_head_dim": 32,
            "linear_num_key_heads": 2, "linear_num_value_heads": 2, "rope_parameters": {"rope_type": "default",
            "rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1],
            "mrope_interleaved": True},
        }  # fmt: skip
        names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
        ids = {f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()}
        torch.manual_seed(0)
        config = tf.Qwen3_5Config(text_config=text, vision_config=_SMALL_QWEN_VISION, tie_word_embeddings=True, **ids)
        tf.Qwen3_5ForConditionalGeneration(config).save_pretrained(folder)

    return assets.built("tiny-qwen3.5", make)


def qwen35_with_head():
    """For multi-token prediction. Only three tokens can win, so its random head is right some of the time."""

    def make(folder):
        import torch
        from safetensors.torch import load_file, save_file

        shutil.copytree(qwen35(), folder, dirs_exist_ok=True)
        weights, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
        torch.manual_seed(0)
        first, second = torch.randn(2, 64)
        weights["lm_head.weight"] = torch.zeros(config["text_config"]["vocab_size"], 64)
        weights["lm_head.weight"][1000:1003] = 5 * torch.stack([first, second, -first - second])
        last = {name.partition("layers.3.")[2]: value for name, value in weights.items() if "layers.3." in name}
        weights |= {f"mtp.layers.0.{name}": value.clone() for name, value in last.items()}
        norms = ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")
        weights |= {"mtp.fc.weight": torch.randn(64, 128) / 10, **{f"mtp.{n}.weight": torch.zeros(64) for n in norms}}
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        config["text_config"] |= {"mtp_num_hidden_layers": 1, "tie_word_embeddings": False}
        (folder / "config.json").write_text(json.dumps({**config, "tie_word_embeddings": False}))

    return assets.built("tiny-qwen3.5-mtp", make)


def ggufs_with_head():
    """With the head inside, and as two files."""

    def convert(folder):
        for name, flags in (("whole", []), ("m", ["--no-mtp"]), ("mtp-m", ["--mtp"])):
            assets.convert(qwen35_with_head(), folder / f"{name}-F32.gguf", "--outtype", "f32", *flags)

    return assets.built("tiny-qwen3.5-mtp-gguf", convert)


def unmerged_gguf_with_head():
    """As converters wrote it before they merged tensors, which xllamacpp cannot load."""
    program = (
        "import runpy, sys; sys.path.insert(0, 'gguf-py'); "
        "import conversion.qwen; conversion.qwen.Qwen3_5TextModel._SHARED_INPUT_MERGES = (); "
        "runpy.run_path('convert_hf_to_gguf.py', run_name='__main__')"
    )

    def convert(folder):
        arguments = (qwen35_with_head(), "--outfile", folder / "whole-F32.gguf", "--outtype", "f32")
        assets.run(sys.executable, "-c", program, *arguments, cwd=assets.llama_cpp())

    return assets.built("tiny-qwen3.5-mtp-unmerged", convert) / "whole-F32.gguf"


def qwen35_gguf():
    """As the current converter writes it, with merged tensors."""

    def convert(folder):
        assets.convert(qwen35(), folder / "qwen3.5-F16.gguf", "--no-mtp", "--outtype", "f16")

    return assets.built("tiny-qwen3.5-gguf", convert) / "qwen3.5-F16.gguf"


def qwen2_tokenizer():
    import transformers

    vocabulary, merges, added = _vocabulary("qwen2")
    vocabulary = {token: index for token, index in vocabulary.items() if not token.startswith("[PAD")}
    tokenizer = transformers.Qwen2Tokenizer(vocab=vocabulary, merges=merges, eos_token="<|im_end|>")
    return _add(tokenizer, [entry for entry in added if entry[0] in vocabulary])


def qwen3_vl():
    def make(folder):
        import torch
        import transformers as tf

        tokenizer = qwen2_tokenizer()
        names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
        _add(tokenizer, [(f"<|{name}|>", True) for name in names.values()])
        images = tf.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 65_536, "longest_edge": 16_777_216})
        template = samples.CHATML.replace("<image>", "<|vision_start|><|image_pad|><|vision_end|>")
        tf.Qwen3VLProcessor(images, tokenizer, tf.Qwen3VLVideoProcessor(), chat_template=template).save_pretrained(
            folder
        )
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [6, 5, 5], "mrope_interleaved": True}
        text = {**_SMALL_TEXT, "vocab_size": len(tokenizer), "rope_parameters": rope}
        vision = {**_SMALL_QWEN_VISION, "depth": 2, "deepstack_visual_indexes": [0]}
        ids = {f"{key}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()}
        torch.manual_seed(0)
        config = tf.Qwen3VLConfig(text_config=text, vision_config=vision, **ids)
        tf.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)

    return assets.built("tiny-qwen3-vl", make)


def joycaption():
    """LLaVA, of a Llama 3 and a SigLIP."""

    def make(folder):
        import tokenizers
        import torch
        import transformers as tf
        from tokenizers import pre_tokenizers

        vocabulary, merges, added = _vocabulary("llama-bpe")
        inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, ignore_merges=True))
        words = pre_tokenizers.Split(tokenizers.Regex(_LLAMA_3_WORDS), "isolated")
        inner.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
        inner.decoder = tokenizers.decoders.ByteLevel()
        inner.post_processor = tokenizers.processors.TemplateProcessing(
            "<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 128_000)]
        )
        tokenizer = tf.PreTrainedTokenizerFast(
            tokenizer_object=inner, bos_token="<|begin_of_text|>", eos_token="<|eot_id|>"
        )
        _add(tokenizer, added).chat_template = samples.PLACES_THE_IMAGE
        image_token = samples.IMAGE_TOKENS[1]
        tf.LlavaProcessor(
            tf.SiglipImageProcessor(size={"height": 56, "width": 56}), tokenizer, patch_size=14,
            vision_feature_select_strategy="full", image_token=image_token, chat_template=samples.PLACES_THE_IMAGE,
        ).save_pretrained(folder)  # fmt: skip
        vision = tf.SiglipVisionConfig(
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=3,
            num_attention_heads=2,
            image_size=56,
            patch_size=14,
        )
        config = tf.LlavaConfig(
            vision_config=vision,
            text_config=tf.LlamaConfig(**_SMALL_TEXT, vocab_size=len(tokenizer), architectures=["LlamaForCausalLM"]),
            image_token_index=vocabulary[image_token],
            vision_feature_select_strategy="full",
        )
        torch.manual_seed(0)
        model = tf.LlavaForConditionalGeneration(config)
        for weights in model.model.multi_modal_projector.parameters():
            torch.nn.init.normal_(weights, std=0.2)  # so that the image is as loud as the words
        model.save_pretrained(folder)

    return assets.built("tiny-joycaption", make)


def with_projector(family):
    """Converted by llama.cpp's own scripts."""

    def convert(folder):
        assets.convert(family(), folder / "model-F16.gguf", "--outtype", "f16", *["--no-mtp"] * (family is qwen35))
        if family is joycaption:
            _convert_siglip(family(), folder)
        else:
            assets.convert(family(), folder / "mmproj-F16.gguf", "--mmproj", "--outtype", "f16")

    return assets.built(f"tiny-{family.__name__}-with-projector", convert) / "model-F16.gguf"


def _convert_siglip(source, folder):
    """Only the older script takes LLaVA's, as an encoder and a projector in files of their own."""
    import torch
    import transformers as tf

    model, parts = tf.LlavaForConditionalGeneration.from_pretrained(source).model, folder / "parts"
    model.vision_tower.save_pretrained(parts)
    projector = {
        f"multi_modal_projector.{key}": value for key, value in model.multi_modal_projector.state_dict().items()
    }
    torch.save(projector, parts / "projector")
    script = assets.llama_cpp() / "tools" / "mtmd" / "legacy-models" / "convert_image_encoder_to_gguf.py"
    flags = ["--clip-model-is-vision", "--clip-model-is-siglip", "--image-mean", *[0.5] * 3, "--image-std", *[0.5] * 3]
    assets.run(
        sys.executable,
        "-c",
        _AS_IN_TRANSFORMERS_4,
        script,
        "-m",
        parts,
        "--llava-projector",
        parts / "projector",
        "-o",
        folder,
        *flags,
    )
    shutil.rmtree(parts)


def locator():
    """Qwen3.5 that has learnt one box by heart, since a random one finds nothing."""
    answer = '[{"bbox_2d": [100, 250, 600, 900], "label": "cup"}]<|im_end|>'

    def train(folder):
        import torch
        import transformers as tf

        processor = tf.AutoProcessor.from_pretrained(qwen35())
        model, tokenizer = tf.AutoModelForImageTextToText.from_pretrained(qwen35()), processor.tokenizer
        opening, said = (tokenizer.encode(text) for text in ("assistant\n<think>\n\n</think>\n\n", answer))
        torch.manual_seed(0)
        optimiser = torch.optim.Adam(model.parameters(), 0.01, fused=True)
        for _ in range(60):
            noise = torch.randint(5000, (int(torch.randint(20, 200, ())),)).tolist()  # so that no prompt matters
            logits = model(torch.tensor([noise + opening + said[:-1]]), logits_to_keep=len(said)).logits[0]
            torch.nn.functional.cross_entropy(logits, torch.tensor(said)).backward()
            optimiser.step()
            optimiser.zero_grad()
        model.save_pretrained(folder)
        processor.save_pretrained(folder)

    return assets.built("tiny-locator", train)


def gemma4():
    def make(folder):
        import torch
        import transformers as tf

        vocabulary, merges, added = _vocabulary("gemma-4")
        media = {
            "image": "<|image|>",
            "boi": "<|image>",
            "eoi": "<image|>",
            "audio": "<|audio|>",
            "boa": "<|audio>",
            "eoa": "<audio|>",
        }
        extra = {f"{key}_token": token for key, token in media.items()}
        tokenizer = _add(tf.GemmaTokenizer(vocab=vocabulary, merges=merges, extra_special_tokens=extra), added)
        parts = (tf.Gemma4AudioFeatureExtractor(), tf.Gemma4ImageProcessor(), tokenizer, tf.Gemma4VideoProcessor())
        processor = tf.Gemma4Processor(*parts, chat_template=assets.template("google-gemma-4-31B-it"))
        processor.save_pretrained(folder)
        small = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
        text = {
            **small, "vocab_size": len(tokenizer), "num_hidden_layers": 2, "intermediate_size": 32,
            "num_key_value_heads": 1, "head_dim": 16, "global_head_dim": 32, "sliding_window": 64,
            "hidden_size_per_layer_input": 4, "vocab_size_per_layer_input": len(tokenizer),
            "layer_types": ["sliding_attention", "full_attention"],
        }  # fmt: skip
        config = tf.Gemma4Config(
            text_config=text,
            vision_config={**small, "intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 16},
            audio_config={**small, "output_proj_dims": 32},
            video_token_id=processor.video_token_id,
        )
        torch.manual_seed(0)
        tf.Gemma4ForConditionalGeneration(config).save_pretrained(folder)

    return assets.built("tiny-gemma-4", make)


def likeliest_word(tokenizer, logits):
    """An answer that a random model would give."""
    words = (tokenizer.decode([token]).strip().lower() for token in logits.argsort()[::-1])
    return next(word for word in words if word.isascii() and word.isalpha())
