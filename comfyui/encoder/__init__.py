"""A text encoder that ComfyUI has loaded, as the model that writes."""
