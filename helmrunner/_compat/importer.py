"""An import hook that serves `table.py`. It loads no module before a program asks for it."""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType
from typing import Any

from helmrunner._compat import table

_PREFIX = "helmrunner."
_names: dict[str, dict[str, str]] = {}
"""The old names that each of today's modules answers to."""
_members: dict[str, list[tuple[str, str, str]]] = {}
"""The class, old member and successor for each of today's modules."""
_parameters: dict[str, list[tuple[str, str, dict[str, str]]]] = {}
"""The function or class, its method, and the renamed parameters for each of today's modules."""


def install() -> None:
    for old, new in table.NAMES.items():
        module, name = _in_successor(old)
        _names.setdefault(module, {})[name] = new
    for old, new in table.MEMBERS.items():
        owner, _, member = old.rpartition(".")
        module, name = _today(owner)
        _members.setdefault(module, []).append((name, member, new))
    for old, renamed in table.PARAMETERS.items():
        released, _, name = old.partition(":")
        owner, _, method = name.partition(".")
        module, name = _today(f"{released}:{owner}")
        _parameters.setdefault(module, []).append((name, method, renamed))
    sys.meta_path.insert(0, _Finder())


def _split(path: str) -> tuple[str, str]:
    module, name = path.split(":")
    return _PREFIX + module, name


def _in_successor(path: str) -> tuple[str, str]:
    module, name = path.split(":")
    return _PREFIX + table.MODULES.get(module, module), name


def _today(path: str) -> tuple[str, str]:
    return _split(table.NAMES[path]) if path in table.NAMES else _in_successor(path)


def _accepting(renamed: dict[str, str], function: Any) -> Any:
    """The function, which also takes its arguments by their old names."""

    def call(*arguments: Any, **named: Any) -> Any:
        # An old name wins, because `dataclasses.replace` adds every new one to it.
        old = {new: named.pop(name) for name, new in renamed.items() if name in named}
        return function(*arguments, **named | old)

    async def call_async(*arguments: Any, **named: Any) -> Any:
        return await call(*arguments, **named)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def _locate(path: str) -> tuple[ModuleType, str]:
    module, name = _split(path)
    return importlib.import_module(module), name


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.startswith(_PREFIX) and (new := table.MODULES.get(name.removeprefix(_PREFIX))):
            return ModuleSpec(name, _Alias(_PREFIX + new))  # type: ignore[arg-type]
        has_old_names = name in _names or name in _members or name in _parameters
        spec = PathFinder.find_spec(name, path) if has_old_names else None
        if spec:
            spec.loader = _Extender(spec.loader)  # type: ignore[assignment]
        return spec


class _Alias:
    """Loads a module's successor in its place."""

    def __init__(self, successor: str) -> None:
        self._successor = successor

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._successor)

    def get_code(self, name: str) -> CodeType:
        """`python -m` runs this code."""
        spec: Any = importlib.util.find_spec(self._successor)
        code: CodeType = spec.loader.get_code(self._successor)
        return code


class _Extender:
    """Loads one of today's modules, and adds the old names to it and to its classes."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return _Module(spec.name) if spec.name in _names else None

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        for owner, old, new in _members.get(module.__name__, ()):
            setattr(getattr(module, owner), old, _Member(new))
        for name, method, renamed in _parameters.get(module.__name__, ()):
            found = getattr(module, name)
            parent, key = (
                (found, method or "__init__") if isinstance(found, type) else (module, name)
            )
            setattr(parent, key, _accepting(renamed, getattr(parent, key)))


class _Module(ModuleType):
    """A module whose old names can be read, and patched, as the new ones."""

    def __getattr__(self, name: str) -> Any:
        old = _names[self.__name__]
        if name in old:
            return getattr(*_locate(old[name]))
        if name == "__all__":
            return [each for each in (*vars(self), *old) if not each.startswith("_")]
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if new := _names[self.__name__].get(name):
            setattr(*_locate(new), value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if new := _names[self.__name__].get(name):
            delattr(*_locate(new))
        else:
            super().__delattr__(name)


class _Member:
    """An old method or attribute, which forwards to a renamed one or to a wrapper."""

    def __init__(self, new: str) -> None:
        self._new = new

    def __get__(self, instance: object, owner: type) -> Any:
        if ":" in self._new:
            return getattr(*_locate(self._new)).__get__(instance, owner)
        return getattr(owner, self._new, self) if instance is None else getattr(instance, self._new)

    def __set__(self, instance: object, value: Any) -> None:
        if ":" in self._new:
            getattr(*_locate(self._new)).__set__(instance, value)
        else:
            setattr(instance, self._new, value)
