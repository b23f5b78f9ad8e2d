"""Proves a build before it is trusted: it has to start, see the GPU, and compute on it."""

import contextlib
import tempfile
from pathlib import Path

from ....core.errors import BuildRejectedError, EngineError, OutOfMemoryError, SystemRefusesError
from ....core.values import LoadSpec
from ....planning.machine import Machine
from ...exits import blames_the_system
from ...installations import Engines, Installation
from ...registry import SERVER_ENGINE
from .build_folder import Installed
from .releases import Build

_WIDTH = 256


def try_out(program: Path, build: Build | Installed, engines: Engines, machine: Machine) -> None:
    if not program.is_file():
        raise BuildRejectedError(f"{build.title} has no {program.name}. A virus scanner may have removed it.")
    try:
        support = engines.probe(Installation(SERVER_ENGINE, str(program)))
        usable = [(machine.cpu, "")] if build.backend == "cpu" else machine.gpus_for(support)
        if not usable:
            raise BuildRejectedError(f"{build.title} sees no GPU. Updating the graphics driver may help.")
        # A build can list a card that it has no code for. That shows only when the server warms a model up.
        with tempfile.TemporaryDirectory(dir=program.parent, ignore_cleanup_errors=True) as scratch:
            model = Path(scratch, "trial.gguf")
            _write_tiny_model(model)
            device, gpu = usable[0]
            spec = LoadSpec(
                engine=SERVER_ENGINE.name,
                label="a test model",
                path=str(model),
                device=device,
                program=str(program),
                gpu=gpu,
                context=256,
            )
            with contextlib.closing(engines.start(spec)):
                pass
    except OutOfMemoryError:
        raise  # a full card says nothing against the build
    except EngineError as error:
        if blames_the_system(str(error)):
            raise SystemRefusesError(f"{build.title} cannot start: {_in_brief(error)}. Then try again.") from error
        raise BuildRejectedError(f"{build.title} does not run on this machine: {_in_brief(error)}") from error


def _in_brief(error: EngineError) -> str:
    """The error's first line, and the last two of the engine's log."""
    first, *rest = str(error).splitlines()
    log = rest[1:]  # without the line that introduces it
    return " ".join([first, *log[-2:]])


def _write_tiny_model(path: Path) -> None:
    import gguf
    import numpy as np

    writer = gguf.GGUFWriter(path, "llama")
    for key in ("context_length", "embedding_length", "feed_forward_length"):
        writer.add_uint32(f"llama.{key}", _WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256)
    writer.add_chat_template("{% for message in messages %}{{ message.content }}{% endfor %}")
    writer.add_tensor("token_embd.weight", np.zeros((len(tokens), _WIDTH), np.float16))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(_WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((_WIDTH, _WIDTH), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
