"""Starting quickly. Imports would otherwise take a third of the time that one scan takes."""

import atexit
import gc
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SWITCH_THREADS_S = 0.0002


def _import_on_first_use(package: str, name: str) -> None:
    spec = importlib.util.find_spec(f"{package}.{name}")
    if spec is None or spec.loader is None or spec.name in sys.modules:
        return
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    setattr(sys.modules[package], name, module)


def import_without(name: str, *, optional: str) -> None:
    """Import a module as if a slow one, which it takes when it can, were not installed."""
    if optional not in sys.modules:
        sys.modules[optional] = None  # type: ignore[assignment]
        try:
            importlib.import_module(name)
        finally:
            del sys.modules[optional]


@contextmanager
def starting_quickly() -> Iterator[None]:
    """Around a command's imports, and before NumPy's."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the kernels need
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")  # most of a lumen's volume is never touched
    atexit.register(gc.freeze)  # no last search for garbage among numba's many objects
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_THREADS_S)  # so that a thread that reads meanwhile need not wait for its turn
    gc.disable()  # importing makes many objects and no garbage
    try:
        for unused in ("f2py", "testing"):  # SciPy touches every name in NumPy
            _import_on_first_use("numpy", unused)
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)
