"""The plugin costs napari nothing until it is used."""

import subprocess
import sys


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
