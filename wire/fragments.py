"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .json.spans import Span
from .stream.fragments import Fragments
