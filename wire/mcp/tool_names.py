"""Clients put a server's name before that of its tool, as in `mcp__shop__refund`."""

_SEPARATORS = ("__", ".", ":", "/")


def is_same_tool(one: str, other: str, *, loosely: bool = False) -> bool:
    """`loosely` takes `shop_refund` for `refund` too, which is right only if one is MCP's."""
    short, long = sorted((one, other), key=len)
    separators = (*_SEPARATORS, "_", "-") if loosely else _SEPARATORS
    return one == other or (long.endswith(short) and long.removesuffix(short).endswith(separators))
