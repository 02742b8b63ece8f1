"""The opaque tokens with which providers sign reasoning and calls."""

import base64

# Gemini takes these in place of a signature that the client does not have.
_WAIVERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
_URL_SAFE = str.maketrans("+/", "-_", "=")


def plain_signature(signature: str) -> str:
    """The same for both alphabets of base64, since SDKs decode a signature and encode it anew."""
    return signature.translate(_URL_SAFE)


def waives_signature(signature: str) -> bool:
    forms = (form for text in _WAIVERS for form in (text, base64.b64encode(text)))
    return plain_signature(signature) in (plain_signature(form.decode()) for form in forms)
