"""The user's own code that a run depends on. It is part of the run's identity, so an edit gives a new run."""

import ast
import hashlib
import inspect
import linecache
import site
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType

from vidcl.benchmark.loggers import LOGGERS
from vidcl.benchmark.run_folder import Code, Source
from vidcl.config import Config
from vidcl.memory.frames import FRAME_POLICIES
from vidcl.memory.selectors import SELECTORS
from vidcl.methods import chosen_readouts, method_of
from vidcl.models.backbones import BACKBONES
from vidcl.readouts import READOUTS
from vidcl.terms import TERMS

_LIBRARIES = [
    Path(folder).resolve()
    for folder in (Path(__file__).parents[1], sysconfig.get_path("stdlib"), *site.getsitepackages(), site.USER_SITE)
    if folder
]


def own_code(config: Config, plugins: Sequence[Path] = ()) -> Code:
    """The plugins, the files that define the config's parts, and the user's modules that those import."""
    parts = [
        method_of(config).memory,
        *(TERMS[name] for name in config.terms),
        *(kind for kind, _ in chosen_readouts(config).values()),
        SELECTORS.get(config.memory.selector),
        FRAME_POLICIES.get(config.memory.frame_policy),
        BACKBONES.get(config.model.backbone),
    ]
    # A plugin counts even where the config names nothing of it, since it may have changed what is built in.
    # Only a plugin that adds nothing but loggers is taken to leave the results alone.
    registered = (part for kind in (TERMS, READOUTS, SELECTORS, FRAME_POLICIES, BACKBONES) for part in kind.values())
    only_loggers = _files_of(LOGGERS.values()) - _files_of(registered)
    pending = _files_of(parts) | ({path.resolve() for path in plugins} - only_loggers)
    texts: dict[Path, str] = {}
    while pending:
        path = pending.pop()
        texts[path] = _read(path)
        pending |= set(_imported_files(path, texts[path])) - texts.keys()
    return {hashlib.sha256(text.encode()).hexdigest(): Source(path.name, text) for path, text in sorted(texts.items())}


def _is_own(path: Path) -> bool:
    return not any(path.is_relative_to(library) for library in _LIBRARIES)


def _read(path: Path) -> str:
    """linecache also knows the cells of a notebook, which are in no file."""
    linecache.checkcache(str(path))
    return "".join(linecache.getlines(str(path)))


def _files_of(parts: Iterable[object]) -> set[Path]:
    names = {function.__code__.co_filename for part in parts for function in _functions_of(part)}
    paths = {Path(name).resolve() if Path(name).is_file() else Path(name) for name in names}
    return {path for path in paths if _is_own(path) and _read(path)}


def _functions_of(part: object) -> list[FunctionType]:
    """A plugin's module is gone once it has run, so only its functions still know their file."""
    if isinstance(part, partial):
        return _functions_of(part.func)
    if inspect.isfunction(part):
        return [part, *_functions_of(part.__wrapped__)] if hasattr(part, "__wrapped__") else [part]
    bases = (part if isinstance(part, type) else type(part)).__mro__
    members = (member for base in bases for member in vars(base).values() if inspect.isfunction(member))
    return [function for member in members for function in _functions_of(member)]


def _imported_files(path: Path, text: str) -> Iterator[Path]:
    """Read from the text, which also shows the imports inside functions that have not run yet."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:  # a notebook's cell need not be plain Python
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:  # each may be a module of a package
                names = [*filter(None, (node.module or "").split(".")), alias.name]
                yield from _files_along(path.parents[node.level - 1], names) if node.level else _module_files(names)


def _module_files(names: list[str]) -> Iterator[Path]:
    try:
        spec = find_spec(names[0])
    except ValueError:  # a module that was made in memory, as `__main__` is
        return
    if spec is None:
        return
    for place in (Path(place).resolve() for place in spec.submodule_search_locations or filter(None, [spec.origin])):
        if _is_own(place):
            yield from _files_along(place.parent, [place.stem, *names[1:]])


def _files_along(folder: Path, names: list[str]) -> Iterator[Path]:
    """The files that importing a dotted name from `folder` runs."""
    for name in names:
        yield from (path for path in (folder / f"{name}.py", folder / name / "__init__.py") if path.is_file())
        folder /= name
