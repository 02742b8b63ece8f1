"""What editing a Converse response needs to know."""

from ...edit.editor import BlockEditor
from .write import CONTENT, INDEX, STOP_REASONS, block_events, content_block


class ConverseEditor(BlockEditor):
    """Edits content blocks."""

    stop_reasons = STOP_REASONS
    index_key = INDEX
    broken_call_reason = "malformed_tool_use"
    blocks_in_body = CONTENT
    block = staticmethod(content_block)
    block_events = staticmethod(block_events)
