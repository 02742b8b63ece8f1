"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .adapters.registry import ADAPTERS
from .provider.model_list import listing_of

SERVER_STATE = {n: a.dialect.history.required for n, a in ADAPTERS.items() if a.dialect.history}
