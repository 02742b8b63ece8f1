"""JSON Schema 2020-12's metaschema, in a form that is quick to apply.

As published it is seven documents that reach each other by `$dynamicRef`, and jsonschema resolves
all seven again for every subschema that it checks.
"""

from typing import Any
from urllib.parse import urljoin

from jsonschema_specifications import REGISTRY  # pyright: ignore[reportMissingTypeStubs]

from ...wire.json.shapes import Json, as_list, as_object, as_text

_URI = "https://json-schema.org/draft/2020-12/schema"


def flat_metaschema() -> Json:
    """One cyclic object, in which each reference is replaced by what it refers to."""
    top = as_object(REGISTRY.contents(_URI))
    uris = [urljoin(_URI, part["$ref"]) for part in top["allOf"]]
    documents = [top, *(as_object(REGISTRY.contents(uri)) for uri in uris)]
    definitions = {k: v for document in documents for k, v in document.get("$defs", {}).items()}
    properties = {k: v for document in documents for k, v in document["properties"].items()}
    flat: Json = {"type": top["type"]}

    def linked(node: Any) -> Any:
        members = as_object(node)
        if as_text(members.get("$dynamicRef")):
            return flat
        if reference := as_text(members.get("$ref")):
            rest = {key: value for key, value in members.items() if key != "$ref"}
            return linked(definitions[reference.rpartition("/")[2]] | rest)
        if members:
            return {key: linked(value) for key, value in members.items()}
        return [linked(item) for item in as_list(node)] or node

    flat["properties"] = linked(properties)
    return flat
