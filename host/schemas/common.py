"""What all the nodes share."""

from comfy_api.latest import io

from ..changes import CHANGES

CATEGORY = "LLM"


class ReadsFiles(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        return CHANGES.version(cls.hidden.unique_id)
