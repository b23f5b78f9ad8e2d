"""The Transformers engine in the tests' own process."""

import threading
from concurrent.futures import ThreadPoolExecutor

from resident_llm.backends.chat.responder import Responder
from resident_llm.backends.engine import Abort
from resident_llm.core.values import Device, LoadSpec, Room

from .samples import request

ROOM = Room(8192, 32_768, 16)


class Running:
    """The engine in this process, so that its logits and token ids can be seen."""

    def __init__(self, folder, **spec):
        from resident_llm.backends.transformers.engine import TransformersEngine

        self.engine = TransformersEngine(
            LoadSpec("transformers", "tiny", str(folder), Device("cpu", "", 0), precision="float32", **spec)
        )
        self.model, self.logits, self.in_flight = self.engine._model, [], 0
        self.model.lm_head.register_forward_hook(
            lambda module, inputs, output: self.logits.append(output[:, -1].clone())
        )
        threading.Thread(target=self.engine.serve, args=(lambda: self.in_flight,), daemon=True).start()

    def ask(self, *requests, handler=Responder, room=ROOM):
        self.logits.clear()
        self.in_flight = min(len(requests), room.rows)
        with ThreadPoolExecutor(min(len(requests), 2 * room.rows)) as pool:
            return list(
                pool.map(
                    lambda asked: handler(self.engine, 0, asked, lambda event: None, Abort()).respond(room), requests
                )
            )

    def first_logits(self, *media):
        self.ask(request("Describe.", *media, max_new_tokens=1))
        return self.logits[-1][0].numpy()

    def last_logits(self, asked):
        return self.model(**self.inputs(asked)).logits[0, -1].detach().numpy()

    def inputs(self, asked):
        return self.engine._encode([self.engine.template.render(asked.messages, asked.reasoning)])

    def seen(self, asked):
        return self.engine._vocabulary.tokenizer.decode(self.inputs(asked)["input_ids"][0])
