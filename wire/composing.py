"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .adapters.base.composition import *
from .json.shapes import json_object
