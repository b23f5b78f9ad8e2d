"""MLX-VLM and mlx-dspark, for Apple Silicon."""
