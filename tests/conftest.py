import os

import support.isolation  # noqa: F401  Libraries read the environment as they are imported.

# isort: split
import pytest
from hypothesis import settings
from support import assets, engines, samples
from support.comfy import EXTRA_ENGINES, Comfy
from support.datasets import Folder
from support.hub import Hub
from support.scripted import use_scripted_engine

from resident_llm.core import hardware
from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_resolver import Resolver
from resident_llm.models.sources import file_server
from resident_llm.pipeline import Pipeline

pytest.register_assert_rewrite("support.any_remote")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("fuzz", deadline=5000, database=None, derandomize=False, max_examples=100_000)
settings.load_profile("seeded")

# Two engines that each took every core would only get in each other's way.
if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):
    os.environ["OMP_NUM_THREADS"] = str(max(hardware.cpu_threads() // workers, 1))


# These files need no trained model. Their tests are quick, but for those that start a ComfyUI.
QUICK_FILES = {
    "answer_check", "answers", "asking", "built_in_tools", "call_forms", "cast", "catalogue_plans", "cues", "damage",
    "dataset_history", "dialogue", "gguf_layouts", "guides", "ideas", "media", "passages", "planner", "projector_type",
    "protecting", "purpose", "reasoning", "resident_manager", "resolver", "revising", "schemas", "settings", "shape",
    "sorting", "stills", "story_plans", "tasks", "tidying", "wire", "writing_task",
}  # fmt: skip
NOT_QUICK = ("slow", "full", "browser", "extra_engine", "windows")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_in_a_quick_file = item.path.stem.removeprefix("test_") in QUICK_FILES
        if is_in_a_quick_file and "comfy" not in item.fixturenames and not any(map(item.get_closest_marker, NOT_QUICK)):
            item.add_marker(pytest.mark.quick)
        engine = getattr(item, "callspec", None) and item.callspec.params.get("engine")
        is_conformance = item.path.name == "test_conformance.py"
        if is_conformance and engine in engines.BRIEFLY and not item.get_closest_marker("on_every_engine"):
            item.add_marker(pytest.mark.full)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("RESIDENT_LLM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RESIDENT_LLM_SETTINGS", str(tmp_path / "config" / "settings.toml"))
    return tmp_path / "home"


@pytest.fixture
def hub(home, tmp_path, monkeypatch):
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf-cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hf-cache"))  # read at its import
    monkeypatch.setenv("HF_TOKEN", "hf_secret_for_tests")
    monkeypatch.setattr(file_server, "BACKOFF_SECONDS", (0.01,) * 4)
    yield server
    server.close()


@pytest.fixture
def resolve(home, tmp_path):
    def profile(typed, update=False, **options):
        resolver = Resolver(Folders(home, (tmp_path / "LLM",), (tmp_path / "text_encoders",)), Watcher(), update)
        return next(resolver.profiles(resolver.parse(typed), ModelOptions(**options)))

    return profile


@pytest.fixture
def pipeline():
    made = Pipeline()
    yield made
    made.manager.unload(later=True)


@pytest.fixture
def scripted(home, tmp_path, monkeypatch):
    """Makes jobs for the scripted engine."""
    use_scripted_engine(monkeypatch)

    def job(name="model", job=None, **files):
        folder = samples.write_files(tmp_path / name, samples.model_files(**{"vision_config": {}, **files}))
        return Job(str(folder), **(job or {}))

    return job


@pytest.fixture(scope="session")
def comfy(tmp_path_factory):
    base, elsewhere = tmp_path_factory.mktemp("comfy") / "田中 é", tmp_path_factory.mktemp("elsewhere")
    paths = elsewhere / "extra_model_paths.yaml"
    paths.write_text(f"first:\n  base_path: {elsewhere}\n  LLM: one\nsecond:\n  base_path: {elsewhere}\n  llm: two\n")
    server = Comfy(base, "--extra-model-paths-config", paths, environment=EXTRA_ENGINES)
    server.second_root = elsewhere / "two"
    for path in assets.gguf_folder().iterdir():
        (server.models / "LLM" / path.name).symlink_to(path)
    with server:
        yield server


@pytest.fixture
def folder(tmp_path, scripted, pipeline):
    return Folder(tmp_path / "allowed" / "田中 é", pipeline, scripted())
