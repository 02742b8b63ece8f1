"""A newcomer can tell the classes apart by their names, and learn each one's job from its text."""

import ast
from collections import Counter

from support import ROOT

LAYERS = [init.parent for init in ROOT.glob("*/__init__.py")]
CLASSES = [
    node
    for path in [*ROOT.glob("*.py"), *(path for layer in LAYERS for path in layer.rglob("*.py"))]
    for node in ast.walk(ast.parse(path.read_text()))
    if isinstance(node, ast.ClassDef)
]


def test_no_class_name_is_used_twice():
    names = Counter(node.name.lstrip("_") for node in CLASSES)
    assert len(names) > 300 and [name for name, count in names.items() if count > 1] == []


def test_each_public_class_has_a_docstring():
    public = (node for node in CLASSES if not node.name.startswith("_"))
    assert [node.name for node in public if not ast.get_docstring(node)] == []
