"""What editing a Messages response needs to know."""

from ...edit.editor import BlockEditor
from .write import STOP_REASONS, block_events, content_block


class MessageEditor(BlockEditor):
    """Edits content blocks."""

    stop_reasons = STOP_REASONS
    opening_arguments = ("input",)
    index_key = "index"
    sdk_closes_arguments = True
    blocks_in_body = ("content",)
    blocks_in_event = ("message", "content")
    block = staticmethod(content_block)
    block_events = staticmethod(block_events)
