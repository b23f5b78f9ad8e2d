"""What all the nodes share."""

from comfy_api.latest import io

from ..blockers import take_if_used
from ..reruns import CHANGES

CATEGORY = "LLM"


class RerunsWhenStale(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: object) -> int:
        if take_if_used(cls.hidden.unique_id):
            CHANGES.expire(cls.hidden.unique_id)
        return CHANGES.version(cls.hidden.unique_id)


def folded(schema: io.Schema, *, face: tuple[str, ...]) -> io.Schema:
    """Widgets that are not on its face become advanced, so that the node can be read on a laptop's screen."""
    for entry in schema.inputs:
        if isinstance(entry, io.WidgetInput) and entry.id not in face:
            entry.advanced = True
    return schema
