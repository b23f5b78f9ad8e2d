"""Runs the pack by path, under the name `resident_llm` whatever its folder is called."""

import importlib
import importlib.util
import sys
from pathlib import Path


def _register_pack() -> None:
    folder = Path(__file__).resolve().parent
    # Left on the path, folders such as `core` would hide other packages of the same name.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("resident_llm", folder / "__init__.py")
    if spec is None or spec.loader is None:
        raise SystemExit(f"{folder} is incomplete. Install Resident LLM again.")
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    if not __package__:
        _register_pack()
    # A child may run in an engine's own environment, which lacks what the command line imports.
    entries = {
        "--child": "backends.process.child",
        "--helper": "core.process.helper",
        "--box": "box.worker",
        "--deploy": "modal_app",
        "--modal-token": "targets.modal.signing_in",
        "--pin-llama-cpp": "backends.llama_cpp.install.refresh",
    }
    entry = entries.get("".join(sys.argv[1:2]), "cli")
    sys.exit(importlib.import_module(f"resident_llm.{entry}").main())
