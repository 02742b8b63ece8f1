"""The adapter for Anthropic's Messages, as Bedrock's InvokeModel carries them."""

from ..anthropic import DIALECT
from ..base.adapter import Adapter
from .envelope import ENVELOPE

ADAPTER = Adapter("bedrock-invoke", DIALECT, ENVELOPE)
