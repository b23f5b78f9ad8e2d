"""Everything that touches ComfyUI, apart from the node schemas."""
