"""The package's files never import each other in a circle, not even late or for types alone."""

import ast
from graphlib import TopologicalSorter

from support.calls import PROJECT


def test_no_files_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(PROJECT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (PROJECT / "hisosom_cli").rglob("*.py")
    }
    imports = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                inner = f"{node.module}.{alias.name}"
                imports[name] |= {inner if inner in paths else node.module} & paths.keys() - {name}
    assert len(list(TopologicalSorter(imports).static_order())) == len(paths)
