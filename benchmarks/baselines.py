"""The other side: the plain loops that other packs run, and the bare engines. Each gives token counts."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import requests
from support import llama_builds
from support.ports import reserved_port

from resident_llm.backends.http.client import ServerClient, wait_until_healthy
from resident_llm.core.hardware import cpu_threads, devices

END_TOKENS = {"text": 2, "vision": 49_279}  # banned on both sides, so that every answer has the same length


class PlainTransformers:
    def __init__(self, folder, vision, precision):
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        torch.set_num_threads(cpu_threads())
        loader = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
        self.model = loader.from_pretrained(folder, dtype=precision).to(devices()[0].label)
        self.processor = transformers.AutoProcessor.from_pretrained(folder, padding_side="left")
        self.vision = vision

    def together(self, items, tokens):
        def content(text, image):
            return [{"type": "image", "image": image}, {"type": "text", "text": text}] if self.vision else text

        chats = [[{"role": "user", "content": content(*item)}] for item in items]
        options = (
            {"processor_kwargs": {"do_image_splitting": False, "padding": True}} if self.vision else {"padding": True}
        )
        inputs = self.processor.apply_chat_template(
            chats, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt", **options
        )
        banned = [END_TOKENS["vision" if self.vision else "text"]]
        output = self.model.generate(
            **inputs.to(self.model.device), max_new_tokens=tokens, do_sample=False, suppress_tokens=banned
        )
        self.processor.batch_decode(output)
        return [(int(mask.sum()), output.shape[1] - len(mask)) for mask in inputs["attention_mask"]]

    def loop(self, items, tokens):
        return [count for item in items for count in self.together([item], tokens)]


def _messages(text, url):
    return [
        {
            "role": "user",
            "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
            if url
            else text,
        }
    ]


class PlainLlamaCppPython:
    def __init__(self, model, projector=None):
        import llama_cpp
        from llama_cpp.llama_chat_format import MTMDChatHandler

        handler = MTMDChatHandler(str(projector), verbose=False) if projector else None
        threads = {"n_threads": cpu_threads(), "n_threads_batch": cpu_threads()}
        self.llama = llama_cpp.Llama(
            str(model), n_ctx=4096, n_gpu_layers=-1, flash_attn=True, chat_handler=handler, verbose=False, **threads
        )
        self.bias = dict.fromkeys((0, 2, *([END_TOKENS["vision"]] if projector else [])), -100)

    def loop(self, items, tokens):
        replies = [
            self.llama.create_chat_completion(_messages(*item), max_tokens=tokens, temperature=0, logit_bias=self.bias)
            for item in items
        ]
        return [(reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) for reply in replies]


class BareLlamaServer:
    """The program that the pack runs, by itself."""

    def __init__(self, model, slots, projector=None, context=4096):
        program = llama_builds.cpu() / "llama-server" if llama_builds.ARE_MADE else "llama-server"
        self.url = f"http://127.0.0.1:{(port := reserved_port())}"
        words = [program, "-m", model, "--port", port, "-np", slots, "-c", context, "-kvu", "-t", cpu_threads()]
        words += ["--fit", "off"] if devices()[0].kind == "cpu" else []  # as the pack does; fitting slows the start
        words.append("--no-cache-idle-slots")  # as the pack does, so that every slot keeps a guide
        self.words = [*map(str, words), *(["--mmproj", str(projector)] if projector else [])]

    def __enter__(self):
        self.process = subprocess.Popen(self.words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until_healthy(ServerClient(self.url, ""), self.process, "llama-server")
        self.marker = requests.get(f"{self.url}/props", timeout=60).json()["media_marker"]
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()

    def count(self, text):
        return len(requests.post(f"{self.url}/tokenize", json={"content": text}, timeout=60).json()["tokens"])

    def together(self, items, tokens):
        def ask(item):
            body = {"messages": _messages(*item), "max_tokens": tokens, "temperature": 0, "top_k": 1}
            reply = requests.post(f"{self.url}/v1/chat/completions", json={**body, "ignore_eos": True}, timeout=3600)
            return reply.json()["usage"]["prompt_tokens"], reply.json()["usage"]["completion_tokens"]

        with ThreadPoolExecutor(len(items)) as pool:
            return list(pool.map(ask, items))


class StandInForOllama(BareLlamaServer):
    """`llama-server` with the flags that Ollama gives it at its defaults, by its `llm/llama_server.go` at fb30760."""

    def __init__(self, model, projector=None):
        program = llama_builds.cpu() / "llama-server" if llama_builds.ARE_MADE else "llama-server"
        self.url = f"http://127.0.0.1:{(port := reserved_port())}"
        words = [program, "--model", model, "--port", port, "--host", "127.0.0.1", "--no-webui", "--offline"]
        words += ["-c", 4096, "-np", 1, "-b", 512, "-ub", 512, "--flash-attn", "auto"]
        words += ["--no-jinja", "--chat-template", "chatml"]
        words += ["--load-mode", "none"] if devices()[0].kind == "cpu" else []
        words += ["-t", cpu_threads()]  # Ollama leaves this open, and a container's server may then count too many
        self.words = [*map(str, words), *(["--mmproj", str(projector)] if projector else [])]
