"""Turns CuPy's memory pool off as soon as CuPy is imported. `gputap run --exact-extents` puts this on PYTHONPATH."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class CupyFinder:
    """Finds CuPy as the other finders would, and adds a step to its loader."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "cupy" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_without_pool(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "cupy":
                    module.cuda.set_allocator(None)

            spec.loader.exec_module = execute_without_pool  # type: ignore[method-assign]
        return spec


def import_hidden_sitecustomize() -> None:
    """Python runs only the first module of this name, and the user or the distribution may have one too."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    ours = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, CupyFinder())
import_hidden_sitecustomize()
