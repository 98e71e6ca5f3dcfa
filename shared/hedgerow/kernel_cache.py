"""Where compiled kernels are kept.

numba's own cache notices a change only in a kernel's own file, and so would go on running an old
model after an upgrade. Here a kernel's file is named for all the source that it can depend on. A
wheel carries its kernels in `kernels/`, and any that do not fit go to the user's cache folder.
"""

import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching, serialize, sigutils
from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent
CARRIED = PACKAGE / "kernels"
PORTABLE = "x86-64-v3"
"""The processor that wheels are built for: AVX2 and FMA, which have been usual since about 2015."""
_PORTABLE_FEATURES = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_FORMAT: Any = caching.CompileResultCacheImpl
_MOST_FILES = 3000
_IMPORT = re.compile(rb"^(?:from|import) (hedgerow[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


@cache
def runs_portable() -> bool:
    features = llvm.get_host_cpu_features()
    return all(features.get(name) for name in _PORTABLE_FEATURES)


def folder() -> Path:
    return Path(numba.config.CACHE_DIR or user_cache_path("hedgerow"))  # type: ignore[attr-defined]


class KernelCache(caching.NullCache):
    """One file for each signature, written whole, so that processes may share the folder."""

    def __init__(self, function: Callable) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        triple, *processor = context.codegen().magic_tuple()
        paths = [place / self._name(signature, triple, *processor) for place in (CARRIED, folder())]
        if runs_portable():
            paths.insert(0, CARRIED / self._name(signature, triple, PORTABLE, ""))
        for path in paths:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                stored = pickle.loads(path.read_bytes())
                return _FORMAT.rebuild(None, context, stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__qualname__} holds an address, and cannot be kept")
        path = folder() / self._name(signature, *compiled.codegen.magic_tuple())
        draft = path.with_suffix(f".{os.getpid()}")
        # With nowhere to write, it is only slower to start.
        with suppress(OSError):
            _prepare(path.parent)
            draft.write_bytes(serialize.dumps(_FORMAT.reduce(None, compiled)))
            draft.replace(path)

    def _name(self, signature: Any, *target: str) -> str:
        function, arguments = self._function, sigutils.normalize_signature(signature)[0]
        tools = numba.__version__, llvm.llvm_version_info, sys.implementation.cache_tag
        source = _package_digest() if CARRIED.is_dir() else _digest(function.__module__)
        key = repr((source, function.__module__, tuple(arguments), tools, target))
        return f"{function.__qualname__}-{sha256(key.encode()).hexdigest()[:32]}.kernel"


@cache
def _package_digest() -> str:
    sources = (path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return sha256(b"\0".join(sources)).hexdigest()


@cache
def _digest(module: str) -> str:
    """Of a module and all that it imports. In a checkout, that spares most kernels an edit."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name], imports = _source(name)
            waiting += imports
    return sha256(repr(sorted(item for item in sources.items() if item[1])).encode()).hexdigest()


@cache
def _source(module: str) -> tuple[str, list[str]]:
    """Its digest and what it imports, or nothing if the name is not a module's."""
    place = PACKAGE.parent.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    if not path.is_file():
        return "", []
    text, imports = path.read_bytes(), []
    for parent, names in _IMPORT.findall(text):
        imports += [parent, *(parent + b"." + name for name in re.findall(rb"\w+", names))]
    return sha256(text).hexdigest(), [name.decode() for name in imports]


@cache
def _prepare(place: Path) -> None:
    """Make the folder, and clear out the kernels of releases long gone."""
    place.mkdir(parents=True, exist_ok=True)
    for path in sorted(place.glob("*.kernel"), key=os.path.getmtime)[:-_MOST_FILES]:
        path.unlink(missing_ok=True)
