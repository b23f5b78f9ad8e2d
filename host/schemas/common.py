"""What all the nodes share."""

from comfy_api.latest import io

from ..blockers import take_if_used
from ..changes import CHANGES

CATEGORY = "LLM"


class RerunsWhenStale(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        if take_if_used(cls.hidden.unique_id):
            CHANGES.expire(cls.hidden.unique_id)
        return CHANGES.version(cls.hidden.unique_id)
