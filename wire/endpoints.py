"""Temporary: names that other packages have not yet switched from."""

# ruff: noqa
# pyright: basic
from enum import StrEnum


class Protocol(StrEnum):
    OPENAI_CHAT = "openai-chat"
    OPENAI_RESPONSES = "openai-responses"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


def __getattr__(name: str):
    if name.startswith("__"):
        raise AttributeError(name)
    from .http import endpoints

    return getattr(endpoints, name)
