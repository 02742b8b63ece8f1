"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from .adapters.base.adapter import Contract
from .adapters.registry import ADAPTERS
from .http.retries import *
from .provider.refusals import *
from .provider.signatures import *
from .provider.usage import *

CONTRACTS = {n: a.dialect.contract for n, a in ADAPTERS.items()}
