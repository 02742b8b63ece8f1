"""What many tests need: the reference traffic, a provider, and the command as users run it."""

from support.chat_bodies import CHAT, DONE, chat, chat_event
from support.commands import Proxy, clean_env, eventually, free_port, query, recorder, retape
from support.paths import RETAPE, ROOT, SHARED
from support.provider import Provider
from support.traffic import logged_exchanges, needs_shared, traffic_files

__all__ = [
    "CHAT",
    "DONE",
    "RETAPE",
    "ROOT",
    "SHARED",
    "Provider",
    "Proxy",
    "chat",
    "chat_event",
    "clean_env",
    "eventually",
    "free_port",
    "logged_exchanges",
    "needs_shared",
    "query",
    "recorder",
    "retape",
    "traffic_files",
]
