"""A tiny model that has learnt one tool call by heart, in Ministral's template and special tokens."""

import json
from pathlib import Path

from resident_llm.core.options import ToolOptions
from resident_llm.core.values import Tool, ToolCall
from resident_llm.core.watcher import Watcher
from resident_llm.tools.offers import OfferedTool, Returned
from resident_llm.tools.toolbox import Toolbox

from . import assets

_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = Tool("weather", "Gives the weather in a city.", json.dumps(_CITY))
QUESTION = "What is the weather in Paris?"
CALL = ToolCall("weather", '{"city": "Paris"}')
RESULT = "sunny"
ANSWER = "It is sunny."
FOR_OLLAMA = (
    "{{ if .Tools }}[AVAILABLE_TOOLS]{{ .Tools }}[/AVAILABLE_TOOLS]{{ end }}{{ range .Messages }}"
    '{{ if eq .Role "user" }}[INST]{{ .Content }}[/INST]{{ else if eq .Role "tool" }}[TOOL_RESULTS]{{ .Content }}'
    "[/TOOL_RESULTS]{{ else if .ToolCalls }}{{ range .ToolCalls }}[TOOL_CALLS]{{ .Function.Name }}[ARGS]"
    "{{ .Function.Arguments }}{{ end }}{{ end }}{{ end }}"
)
_RENAMED = {
    "<|im_end|>": "</s>",
    "<repo_name>": "[TOOL_CALLS]",
    "<reponame>": "[ARGS]",
    "<file_sep>": "[/INST]",
    "<filename>": "[/TOOL_RESULTS]",
}


def toolbox():
    """With the cities that it gets asked about."""
    cities = []

    def run(arguments):
        cities.append(arguments["city"])
        return Returned(RESULT)

    return Toolbox(ToolOptions(("weather",)), [OfferedTool("weather", WEATHER, run)], Watcher()), cities


def built():
    """It has the folder `plain`, and caller-F32.gguf."""
    return assets.built(f"tiny-caller-{assets.digest(Path(__file__))}", _make)


def _make(folder):
    import torch
    import transformers as tf

    source, plain = assets.snapshot("smollm2-135m"), folder / "plain"
    plain.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        text = (source / name).read_text("utf-8")
        for old, new in _RENAMED.items():
            text = text.replace(old, new)
        (plain / name).write_text(text, "utf-8")
    tokenizer = tf.AutoTokenizer.from_pretrained(plain)
    tokenizer.chat_template = assets.template("mistralai-Ministral-3-14B-Reasoning-2512")
    torch.manual_seed(0)
    small = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 1}
    model = tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=4096, **small))
    lessons = {"[/INST]": f"[TOOL_CALLS]weather[ARGS]{CALL.arguments}</s>", "[/TOOL_RESULTS]": f"{ANSWER}</s>"}
    optimiser = torch.optim.Adam(model.parameters(), 0.004, fused=True)
    for _ in range(150):
        for cue, lesson in lessons.items():
            noise = torch.randint(20, 5000, (int(torch.randint(5, 400, ())),)).tolist()  # so that only the cue matters
            said = tokenizer.encode(lesson)
            logits = model(torch.tensor([noise + tokenizer.encode(cue) + said[:-1]]), logits_to_keep=len(said)).logits
            torch.nn.functional.cross_entropy(logits[0], torch.tensor(said)).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(plain)
    tokenizer.save_pretrained(plain)
    assets.convert(plain, folder / "caller-F32.gguf", "--outtype", "f32")
