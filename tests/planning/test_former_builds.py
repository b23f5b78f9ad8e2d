"""The default's GGUF has moved to a repository with a prediction head. A pin of the former one stays."""

from support.samples import gguf_file

from resident_llm.core.options import ModelOptions
from resident_llm.core.settings import Folders
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.llm_resolver import Resolver
from resident_llm.planning.builds import Inspected
from resident_llm.tasks.library import downloads

FORMER, WITH_A_HEAD = "unsloth/Qwen3.5-4B-GGUF", "unsloth/Qwen3.5-4B-MTP-GGUF"


def test_the_default_stays_with_a_pinned_repository_until_that_is_deleted(hub, home, resolve):
    def repository():
        builds = Inspected(Job("qwen3.5-4b", ModelOptions()), Resolver(Folders(home), Watcher()))
        return builds.profiles("gguf")[0].snapshot.repository

    for name in (FORMER, WITH_A_HEAD):
        hub.add(name, {"Qwen3.5-4B-Q4_K_M.gguf": gguf_file(10**8)})
    resolve(FORMER)
    assert repository() == FORMER
    downloads.remove(home, "qwen3.5-4b", Watcher())
    assert repository() == WITH_A_HEAD
