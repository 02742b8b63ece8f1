"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .adapters.base.places import *
from .adapters.registry import ADAPTERS

PLACES = {n: a.dialect.places for n, a in ADAPTERS.items()}
TOOLS = "tools"
