"""Has a model encode each picture once, whatever text comes before it."""

import mlx.core as mx
from mlx_vlm.vision_cache import VisionFeatureCache, processed_image_key


def keep_encodings(model: "mx.nn.Module") -> None:
    """Qwen3.5 and Gemma 4 take a cache, and other models ignore it. `stream_generate` would not hand it on."""
    embed = model.get_input_embeddings
    cache = VisionFeatureCache()

    def embed_with_the_cache(
        input_ids: mx.array, pixel_values: mx.array | None = None, *others: object, **inputs: object
    ) -> object:
        if pixel_values is not None:
            inputs |= {"vision_cache": cache, "_image_key": processed_image_key(pixel_values, **inputs)}
        return embed(input_ids, pixel_values, *others, **inputs)

    model.get_input_embeddings = embed_with_the_cache
