"""Sets up aider. It has no tools, and so no hooks."""

from .start import AgentStart


def set_up_aider(start: AgentStart) -> None:
    start.drop_unused_placeholders()
    # It checks once a day, so a replay would ask at other times than its recording did.
    start.environ.setdefault("AIDER_CHECK_UPDATE", "false")
