"""Imports run one way, and the plugin costs napari nothing until it is used."""

import ast
import subprocess
import sys
from pathlib import Path

import napari_polypcad

GUI = {"qtpy", "napari", "magicgui", "vispy"}
FORBIDDEN = {
    "ct": GUI | {"endoscopy", "review", "widgets", "cli"},
    "endoscopy": GUI | {"ct", "review", "widgets", "cli"},
    "review": GUI | {"widgets", "cli"},
    "cli": GUI,
    "widgets": {"cli", "PyQt5", "PyQt6"},
}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name).removeprefix("napari_polypcad.").split(".")[0] for alias in node.names)


def test_imports_run_one_way():
    root = Path(napari_polypcad.__file__).parent
    for path in root.rglob("*.py"):
        forbidden = FORBIDDEN.get(path.relative_to(root).parts[0], GUI | {"ct", "endoscopy", "review", "widgets"})
        assert not forbidden & set(imported(path)), path


def test_discovery_imports_none_of_the_plugins_code():
    script = """
import sys, npe2
manager = npe2.PluginManager.instance()
manager.discover()
print(*(widget.display_name for widget in manager.get_manifest("napari-polypcad").contributions.widgets), sep=",")
print([name for name in sys.modules if name.startswith("napari_polypcad.")])
"""
    widgets, modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert (widgets, modules) == ("CT colonography,Endoscopy", "[]")
