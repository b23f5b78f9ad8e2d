"""Items join a Transformers batch that is running, and share what their prompts begin with."""

import gc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import torch
from support import assets, tiny
from support.comfy import wait_for
from support.in_process import ROOM, Running
from support.samples import colour, request

from resident_llm.backends.chat.responder import Responder
from resident_llm.backends.engine import Abort
from resident_llm.core.errors import StoppedError
from resident_llm.core.values import Message, Room, Text

THREE = Room(8192, 32_768, 3)
NOTES = " ".join(f"Box {number} is full." for number in range(25))
FOLDERS = {"qwen3.5": tiny.qwen35, "gemma4": tiny.gemma4, "smolvlm": lambda: assets.snapshot("smolvlm-256m")}


@pytest.fixture(scope="module", params=FOLDERS)
def family(request):
    return Running(FOLDERS[request.param](), speculative="lookup")


def plainly(family, asked):
    """Transformers' own greedy answer, and its logits at each step."""
    inputs, vocabulary = family.inputs(asked), family.engine._vocabulary
    output = family.model.generate(
        **inputs,
        max_new_tokens=asked.sampling.max_new_tokens,
        eos_token_id=sorted(vocabulary.ends),
        output_logits=True,
        return_dict_in_generate=True,
    )
    text = vocabulary.tokenizer.decode(output.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    return text.strip(), [step[0] for step in output.logits]


def answered_as_if_alone(family, requests, room):
    """A random model may repeat one word whatever it reads, so every step's logits must have been seen too."""
    expected, seen = [plainly(family, asked) for asked in requests], []
    with family.model.lm_head.register_forward_hook(lambda module, inputs, out: seen.append(out.flatten(0, 1).clone())):
        results = family.ask(*requests, room=room)
    assert [result.response.strip("\ufffd") for result in results] == [text.strip("\ufffd") for text, _ in expected]
    rows = torch.cat(seen)[:, :4096]
    for step in (step for _, steps in expected for step in steps):
        assert (rows - step[:4096]).abs().amax(dim=1).min() < 2e-3
    return results


def test_joining_changes_no_greedy_answer(family):
    requests = [
        request("Tell a long story.", max_new_tokens=24),
        request(NOTES[:330], max_new_tokens=3),  # longer than Gemma's window
        request("Hi.", max_new_tokens=2),
        request("What colour is this?", colour("red", (96, 64)), max_new_tokens=6),
        request(f"Long. {NOTES}", max_new_tokens=4),
        request("Count.", max_new_tokens=9),
        request("Describe it.", colour("blue", (64, 160)), max_new_tokens=3),
    ]
    results = answered_as_if_alone(family, requests, THREE)
    assert all(result.metadata["batch_size"] > 1 for result in results)  # in closed batches, the last would be alone


@pytest.mark.parametrize("with_images", [False, True])
def test_a_shared_start_is_read_once(family, with_images):
    history = (Message("user", (Text(f"{with_images} {NOTES}"),)), Message("assistant", (Text("Yes."),)))
    media = [[colour(name, (64, 64))] * with_images for name in ("red", "blue", "green")]
    requests = [
        request(f"{'And ' * at}this,\nwhat is it?", *media[at], history=history, max_new_tokens=3)
        for at in (2, 1, 0)  # the first two share a little more than all three do
    ]
    cached = sorted(result.metadata["cached_tokens"] for result in answered_as_if_alone(family, requests, ROOM))
    assert cached[0] == 0 and cached[1] > 120


@pytest.fixture(scope="module")
def qwen():
    return Running(tiny.qwen35())


@pytest.mark.parametrize("error", [StoppedError, IndexError])
def test_a_newcomer_that_is_stopped_or_fails_spares_the_others(qwen, error):
    events, stop = [], Abort()

    def ask(asked, abort):
        return Responder(qwen.engine, 0, asked, events.append, abort).respond(ROOM)

    def stop_at_its_image(*arguments):
        if error is not StoppedError:
            raise error
        stop.set()

    with ThreadPoolExecutor(1) as pool, qwen.model.model.visual.register_forward_pre_hook(stop_at_its_image):
        first = pool.submit(ask, request("Go on.", max_new_tokens=200), Abort())
        wait_for(lambda: events)
        with pytest.raises(error):
            ask(request("What is this?", colour("red")), stop)
        assert not first.done() and first.result().metadata["output_tokens"] == 200


def test_memory_does_not_grow_over_a_thousand_items(qwen):
    qwen.model.lm_head._forward_hooks.clear()  # the tests' own record of the logits
    widths, sizes = [], []

    def note(module, arguments, options):
        widths.append(options["cache"].get_seq_length())
        if len(widths) % 50 == 0:
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss)

    requests = [request(f"Item {at}.", max_new_tokens=12 if at % 8 == 0 else 2) for at in range(1000)]
    with qwen.model.register_forward_pre_hook(note, with_kwargs=True):
        assert len(qwen.ask(*requests)) == 1000
    half = len(sizes) // 2
    assert max(widths) < 40 and min(sizes[half:]) < max(sizes[:half]) + 32 * 2**20
