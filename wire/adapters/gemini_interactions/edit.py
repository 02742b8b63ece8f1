"""What editing an interaction needs to know."""

from ...edit.editor import BlockEditor
from .write import STOP_REASONS, step_events, step_of


class StepEditor(BlockEditor):
    """Edits steps."""

    stop_reasons = STOP_REASONS
    opening_arguments = ("arguments",)
    index_key = "index"
    omits_unset = True
    blocks_in_body = ("steps",)
    blocks_in_event = ("interaction", "steps")
    block = staticmethod(step_of)
    block_events = staticmethod(step_events)
