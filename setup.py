"""The checkout's root is the package, as ComfyUI expects. pyproject.toml alone cannot find what lies under it."""

from setuptools import find_packages, setup

inside = find_packages(exclude=("tests*", "benchmarks*"))
setup(packages=["resident_llm", *(f"resident_llm.{name}" for name in inside)])
