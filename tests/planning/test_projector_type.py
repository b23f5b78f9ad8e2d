"""A BF16 projector is taken where it is faster, and never downloaded as a second one."""

import pytest
from support.machines import NO_GPU, WITH_RUNTIME, Installed, machine
from support.samples import gguf_file, projector_file, write_files

from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders, Settings
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_resolver import Resolver
from resident_llm.llm_staging import stage
from resident_llm.planning.demand import Demand
from resident_llm.planning.planner import Planner

F16, BF16 = "mmproj-F16.gguf", "mmproj-BF16.gguf"
FILES = {"m-Q4_K_M.gguf": gguf_file(), F16: projector_file(), BF16: projector_file()}
CARD = ("cuda", 8)


@pytest.fixture
def used(hub, home):
    """The projector that a run loads, after its download."""
    hub.add("a/b", FILES)

    def run(model="a/b", gpu=None, features=("cpu_bfloat16",), **options):
        engines = Installed(Settings(), home, gpus=WITH_RUNTIME if gpu else NO_GPU, features=features)
        planner = Planner(engines, Resolver(Folders(home, any_path=True), Watcher()), lambda: machine(gpu))
        job = Job(str(model), ModelOptions(**options))
        plan = planner.best(planner.inspect(job), Demand(job.options, frozenset({"image"})))
        stage(plan.choice.profile.snapshot, Watcher())
        return plan.claim.spec.projector.replace("\\", "/").rpartition("/")[2]

    return run


def downloaded(home):
    return [path.name for path in home.rglob("mmproj*.gguf")]


def test_a_cpu_with_bfloat16_downloads_that_alone_and_a_later_card_uses_it_too(used, home):
    assert (used(), used(gpu=CARD), downloaded(home)) == (BF16, BF16, [BF16])


@pytest.mark.parametrize("first", [{"features": ()}, {"gpu": CARD}, {"gpu": CARD, "device": "cpu"}, {"projector": F16}])
def test_any_other_run_downloads_f16_and_then_that_stays(used, home, first):
    assert (used(**first), used(), downloaded(home)) == (F16, F16, [F16])


def test_with_both_at_hand_each_device_has_its_own(used, tmp_path):
    model = write_files(tmp_path / "own", FILES) / "m-Q4_K_M.gguf"
    assert (used(model), used(model, gpu=CARD), used(model, gpu=CARD, device="cpu")) == (BF16, F16, BF16)


@pytest.mark.parametrize("other", [projector_file(width=128), b"damaged"])
def test_another_models_bf16_file_in_the_same_folder_is_left_alone(used, tmp_path, other):
    assert used(write_files(tmp_path / "own", FILES | {BF16: other}) / "m-Q4_K_M.gguf") == F16
