"""The napari side: the only package that imports Qt, napari, magicgui or vispy."""
