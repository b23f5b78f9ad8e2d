"""Claims and criteria, scored by SmolVLM-500M."""

import pytest
from support import assets, claims
from support.datasets import Folder
from support.films import photo

from resident_llm.core.values import Job
from resident_llm.pipeline import Pipeline
from resident_llm.tasks.caption.claims import claims_in


@pytest.fixture(scope="module")
def judging():
    pipeline = Pipeline()
    yield pipeline
    pipeline.manager.unload(later=True)


@pytest.fixture
def folder(tmp_path, judging):
    return Folder(tmp_path / "set", judging, Job(assets.JUDGE))


def test_planted_false_claims_are_marked_and_true_ones_are_not(folder):
    planted = claims.write_dataset(folder.path)
    before = folder.files()
    assert "Checked the claims of 24. Review marks" in str(folder.caption(check_claims=True, max_image_side=512))
    entries = folder.entries()
    marked = {True: [], False: []}  # by whether the claim is true
    for name, entry in entries.items():
        for claim in claims_in(entry.text):
            marked[not any(false in claim for false in planted[name])].append(claim in entry.doubtful)
    print(f"Marked {sum(marked[False])} of {len(marked[False])} false, {sum(marked[True])} of {len(marked[True])} true")
    assert len(marked[False]) == sum(map(len, planted.values())) and folder.files() == before
    assert sum(marked[False]) >= 0.8 * len(marked[False]) and sum(marked[True]) <= 0.1 * len(marked[True])

    folder.save("coffee1.png", "An espresso in a small cup.")
    assert "doubtful" in entries["coffee1.png"].flags and folder.entries()["coffee1.png"].flags == []
    folder.caption(check_claims=True, max_image_side=512)
    assert not [event for event in folder.events if getattr(event, "detail", "") == "checking claims"]


def test_criteria_drop_an_image_and_a_new_threshold_needs_no_model(folder):
    for name in ("chelsea", "coffee"):
        photo(name).save(folder / f"{name}.png")
    [cat, coffee] = folder.sort(["a cat"]).verdicts
    assert not cat.is_dropped and (coffee.reason, coffee.detail[:8]) == ("fails criteria", "a cat (0")
    folder.pipeline.manager.unload()
    assert not any(verdict.is_dropped for verdict in folder.sort(["a cat"], threshold=0).verdicts)
    assert folder.pipeline.manager.residents() == []


def test_a_new_captions_claims_are_checked_at_once_and_need_no_second_pass(folder):
    for name in ("chelsea", "coffee"):
        photo(name).save(folder / f"{name}.png")
    report = folder.caption(prompt="Describe it in a sentence.", temperature=0, check_claims=True, max_image_side=512)
    assert "Checked the claims of 2." in str(report) and len(folder.captions()) == 2
    assert not [event for event in folder.events if getattr(event, "detail", "") == "checking claims"]
