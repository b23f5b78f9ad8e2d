"""Starts llama.cpp's server: a `llama-server` program, or the one inside the `xllamacpp` wheel."""

import contextlib
import functools
import importlib
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from ...core.commands import where_to_install
from ...core.errors import EngineError
from ...core.values import LoadSpec
from ..engine import Gpu, Support, cpu_threads
from ..exits import describe_exit, describe_refusal
from ..http.client import ServerClient, free_port, wait_until_healthy
from . import vulkan

_MIB = 2**20
_PROMPT_CACHE_MIB = 512
_DRIVER_MIB = 256  # what a GPU's driver takes for a process, which llama.cpp's fitting does not count
_ENCODING_MIB = 256  # memory for a projector to work in
_SPARE_HTTP_THREADS = 8  # threads beyond one for each slot
# Tokens that have to repeat before lookup guesses. On a CPU a wrong guess costs as much as five tokens, and under a
# guide, up to twelve repeat from an example: the template's opening of an answer, a label and a first word.
_LOOKUP_MATCH_ON_A_GPU = 6
_LOOKUP_MATCH_ON_A_CPU = 13
_LOOKUP_DRAFT = 15  # with the token before it, a draft is a batch of 16, which fills the kernels' tiles
LEAST_BUILD = 11549  # the oldest build that has been run with the pack, inside the xllamacpp wheel
_KINDS = {"CUDA": "cuda", "MTL": "mps", "Metal": "mps", "ROCm": "gpu", "Vulkan": "gpu", "SYCL": "gpu"}


class _Layers(NamedTuple):
    on_gpu: int
    total: int


class _ListedDevice(NamedTuple):
    handle: str
    name: str
    total: int  # bytes
    free: int  # bytes


class Log:
    """Passes the server's log on, and reads from it how many layers went to the GPU. No route tells that."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.layers: _Layers | None = None
        self.is_loading = True
        self.reader = threading.Thread(target=self._read, args=(pipe,), daemon=True)
        self.reader.start()

    def _read(self, pipe: IO[bytes]) -> None:
        for line in pipe:
            if offloaded := re.search(rb"offloaded (\d+)/(\d+) layers", line):
                self.layers = _Layers(on_gpu=int(offloaded[1]), total=int(offloaded[2]))
            # The chatter about each request would push the cause of a crash out of view.
            if self.is_loading or not re.match(rb"[\d.]+ I |\t", line):
                sys.stderr.buffer.write(line)
                sys.stderr.buffer.flush()


@dataclass(frozen=True)
class Launched:
    client: ServerClient
    slot_folder: Path  # where the server saves a slot. It exists only while one is being copied
    process: "subprocess.Popen[bytes] | None" = None
    log: Log | None = None
    embedded: object = None  # xllamacpp's server, which stops when it is collected


def _program() -> str:
    return os.environ.get("RESIDENT_LLM_LLAMA_SERVER", "")


@functools.cache
def _output(flag: str) -> str:
    try:
        finished = subprocess.run([_program(), flag], capture_output=True, timeout=120)
    except OSError as error:
        raise EngineError(f"llama-server did not start ({describe_refusal(error)})") from error
    text = (finished.stdout + finished.stderr).decode("utf-8", "replace")
    if finished.returncode:
        lines = text.strip().splitlines()
        last_words = f": {lines[-1]}" if lines else ""
        raise EngineError(f"llama-server ended ({describe_exit(finished.returncode)}){last_words}")
    return text


def _listed_devices() -> list[_ListedDevice]:
    rows = re.findall(r"^\s+(\w+): (.*) \((\d+) MiB, (\d+) MiB free", _output("--list-devices"), re.MULTILINE)
    return [_ListedDevice(handle, name, int(total) * _MIB, int(free) * _MIB) for handle, name, total, free in rows]


def recent_version() -> str:
    version = re.search(r"version: (.*)", _output("--version"))
    if not version:
        return "of an unknown version"
    number = re.search(r"(?:^|build )(\d+)[ ,]", version[1])
    # A build from a source archive or a shallow clone calls itself 0 or 1.
    if number and 1 < int(number[1]) < LEAST_BUILD:
        raise EngineError(f"llama-server is build {number[1]}, and the pack needs {LEAST_BUILD} or newer")
    return version[1].strip()


def _cpu_has_bfloat16() -> bool:
    """Ask NumPy whether the CPU has bfloat16, since llama-server does not tell before it loads a model."""
    with contextlib.suppress(ImportError):  # NumPy keeps its list under a private name
        return bool(importlib.import_module("numpy._core._multiarray_umath").__cpu_features__.get("AVX512BF16"))
    return False


def probe() -> Support:
    if _program():
        described = f"llama-server {recent_version()}"
        devices = [(device.handle, device.name, device.total) for device in _listed_devices()]
        features = ["fits", "cpu_bfloat16"] if _cpu_has_bfloat16() else ["fits"]
    else:
        import xllamacpp

        devices = [
            (found["name"], found["description"], found["memory_total"]) for found in xllamacpp.get_device_info()
        ]
        described = f"xllamacpp {xllamacpp.__version__}"
        features = []  # the wheel is built for older CPUs
    gpus = []
    for handle, name, total in devices:
        family = handle.rstrip("0123456789")
        if family in _KINDS:
            gpus.append(Gpu(_KINDS[family], name, total, handle))
    if len(gpus) > 1:
        # A laptop lists its processor's graphics too, often first and with the most memory.
        integrated = {card.name for card in vulkan.cards() if card.is_integrated}
        gpus.sort(key=lambda gpu: gpu.name in integrated)
    return Support(described, gpus, features=features)


def launch(spec: LoadSpec) -> Launched:
    key = secrets.token_hex(24)
    # The user's own variables could open the server to the network, or give it tools.
    for name in [name for name in os.environ if name.startswith("LLAMA_")]:
        del os.environ[name]
    start = _launch_program if _program() else _launch_embedded
    with _temporary_slot_folder(spec) as slot_folder:  # the server looks for it as it starts
        server = start(spec, key, Path(slot_folder))
        try:
            wait_until_healthy(server.client, server.process, "llama-server")
        except EngineError:
            if server.log:
                server.log.reader.join(2)  # the log's last lines hold the cause
            raise
    if server.log:
        server.log.is_loading = False
    return server


def _temporary_slot_folder(spec: LoadSpec) -> "tempfile.TemporaryDirectory[str]":
    """Make the folder for saved slots: beside the model, if the server would misread the temporary folder's name."""
    beside_the_model = os.path.dirname(spec.path)
    is_misread = os.name == "nt" and not _short_path(tempfile.gettempdir(), beside_the_model).isascii()
    return tempfile.TemporaryDirectory(prefix="resident-llm-", dir=beside_the_model if is_misread else None)


def _placement(spec: LoadSpec) -> dict[str, object]:
    if spec.device.kind == "cpu":
        return {"DEVICE": "none", "N_GPU_LAYERS": 0, "MMPROJ_OFFLOAD": 0, "FIT": "off"}
    margin = spec.reserve // _MIB
    if spec.split and spec.gpu_layers < 0:
        # llama.cpp is told what to leave free, and on Windows it takes other programs' memory for free as well.
        seen_free = next((device.free for device in _listed_devices() if spec.gpu in ("", device.handle)), 0)
        margin = max(margin, (seen_free - spec.memory_cap) // _MIB + _DRIVER_MIB)
    if spec.projector and spec.gpu and spec.gpu != _listed_devices()[0].handle:
        # llama.cpp adds the projector to the margin of the card's place among all, but reads that of the first.
        margin += os.path.getsize(spec.projector) // _MIB + _ENCODING_MIB
    return {
        "DEVICE": spec.gpu or None,
        # A count would switch off llama.cpp's own fitting, which sends experts to system memory before whole layers.
        "N_GPU_LAYERS": spec.gpu_layers if spec.gpu_layers >= 0 else None,
        "FIT_TARGET": margin,
        "LOG_VERBOSITY": 4,  # the least that tells where the layers went
    }


def _lookup_match(spec: LoadSpec) -> int:
    return _LOOKUP_MATCH_ON_A_CPU if spec.device.kind == "cpu" or spec.split else _LOOKUP_MATCH_ON_A_GPU


def _launch_program(spec: LoadSpec, key: str, slot_folder: Path) -> Launched:
    port = free_port()
    folder = os.path.dirname(spec.path)
    short = functools.partial(_short_path, folder=folder)
    # Variables rather than flags, so that the key stays out of `ps`.
    options = {
        "MODEL": short(spec.path),
        "HOST": "127.0.0.1",
        "PORT": port,
        "CTX_SIZE": spec.context,
        "N_PARALLEL": spec.slots,
        "KV_UNIFIED": 1,
        "THREADS": cpu_threads(),
        "THREADS_HTTP": spec.slots + _SPARE_HTTP_THREADS,
        "CACHE_RAM": _PROMPT_CACHE_MIB,
        "CACHE_IDLE_SLOTS": 0,  # caching idle slots would empty those that hold a shared start
        "SLOT_SAVE_PATH": short(str(slot_folder)),
        "CHAT_TEMPLATE": "chatml",  # unused, but the server would stop at a template that it cannot parse
        **_placement(spec),
        "MMPROJ": short(spec.projector) or None,
        "IMAGE_MIN_TOKENS": spec.min_image_tokens or None,
        "IMAGE_MAX_TOKENS": spec.max_image_tokens or None,
    }
    variables = {f"LLAMA_ARG_{name}": str(value) for name, value in options.items() if value is not None}
    words = [_program(), "--no-webui"]
    if spec.device.kind == "cpu":  # on a GPU, the warm-up shows at once whether it all fits
        words.append("--no-warmup")
    if spec.lora:
        words += ["--lora", short(spec.lora)]
    if spec.speculative != "off":
        # Lookup goes first, and guesses further than a head wherever the answer copies its input.
        words += ["--spec-type", "ngram-simple,draft-mtp" if spec.speculative == "mtp" else "ngram-simple"]
        words += ["--spec-ngram-simple-size-n", str(_lookup_match(spec))]
        words += ["--spec-ngram-simple-size-m", str(_LOOKUP_DRAFT)]
    if spec.speculative == "mtp":
        if spec.drafter:
            words += ["--model-draft", short(spec.drafter)]
        if options["DEVICE"]:
            words += ["--device-draft", str(options["DEVICE"])]
    environment = {**os.environ, **variables, "LLAMA_API_KEY": key}
    process = subprocess.Popen(words, cwd=folder if os.name == "nt" else None, env=environment, stderr=subprocess.PIPE)
    client = ServerClient(f"http://127.0.0.1:{port}", key)
    log = Log(process.stderr) if process.stderr else None
    return Launched(client, slot_folder, process, log)


def _short_path(path: str, folder: str) -> str:
    """Make a path relative on Windows, where the server misreads letters outside ASCII, as in many a user's folder."""
    with contextlib.suppress(ValueError):  # blank, or on another drive
        return os.path.relpath(path, folder) if os.name == "nt" else path
    return path


def _launch_embedded(spec: LoadSpec, key: str, slot_folder: Path) -> Launched:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = spec.path
    params.mmproj.path = spec.projector
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = True
    params.cache_idle_slots = False
    params.slot_save_path = os.path.join(slot_folder, "")
    params.n_ctx = spec.context
    params.n_parallel = spec.slots
    params.kv_unified = True
    params.n_threads_http = spec.slots + _SPARE_HTTP_THREADS
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.chat_template = "chatml"
    params.cpuparams.n_threads = cpu_threads()
    params.cpuparams_batch.n_threads = cpu_threads()
    params.n_gpu_layers = spec.gpu_layers
    params.verbosity = 2
    params.warmup = spec.device.kind != "cpu"
    params.mmproj_use_gpu = spec.device.kind != "cpu"
    params.no_op_offload = spec.device.kind == "cpu"
    params.image_min_tokens = spec.min_image_tokens or -1
    params.image_max_tokens = spec.max_image_tokens or -1
    if spec.gpu:
        params.main_gpu = int(re.sub(r"\D", "", spec.gpu) or 0)
        params.split_mode = xllamacpp.llama_split_mode.LLAMA_SPLIT_MODE_NONE
    if spec.lora:
        params.lora_adapters = [xllamacpp.CommonAdapterLoraInfo(spec.lora, spec.lora_strength)]
    if spec.speculative == "lookup":
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        params.speculative.ngram_simple.size_n = _lookup_match(spec)
        params.speculative.ngram_simple.size_m = _LOOKUP_DRAFT
    if spec.speculative == "mtp":
        params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_DRAFT_MTP]
        params.speculative.draft.mparams.path = spec.drafter
        params.speculative.draft.n_gpu_layers = spec.gpu_layers
    try:
        embedded = xllamacpp.Server(params)
    except RuntimeError as error:
        raise EngineError(
            f"The llama.cpp that comes with the pack could not load {spec.label}. A newly converted model needs a "
            f"newer one: install the fast engine {where_to_install()}"
        ) from error
    return Launched(ServerClient(embedded.listening_address, key), slot_folder, embedded=embedded)
