"""From a YAML file, its bases and `key=value` overrides to a validated Config."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from vidcl.config.schema import Config
from vidcl.errors import InputError, suggestion
from vidcl.files import read_text

Model = TypeVar("Model", bound=BaseModel)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
BUNDLED = next(path for path in (_PACKAGE / "bundled_configs", _PACKAGE.parent / "configs") if path.is_dir())
MAX_BASES = 16
MAX_VALUES = 10_000


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, where PyYAML would silently drop the first value."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
        if len(set(keys)) < len(keys):
            raise yaml.YAMLError(f"the key '{max(keys, key=keys.count)}' is given twice")
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, origin: object) -> Any:
    try:
        value = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from error
    pending = [value]
    for _ in range(MAX_VALUES):  # aliases let a few lines expand without end
        if not pending:
            return value
        item = pending.pop()
        pending.extend(item.values() if isinstance(item, dict) else item if isinstance(item, list) else ())
    raise InputError(f"{origin} expands to more than {MAX_VALUES} values.")


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """`name` is a path, or the name of a bundled config."""
    bundled = {path.relative_to(BUNDLED).with_suffix("").as_posix(): path for path in BUNDLED.rglob("*.yaml")}
    key = Path(name).as_posix().removeprefix("configs/").removesuffix(".yaml")
    if (beside / name).is_file():
        return beside / name
    if key in bundled:
        return bundled[key]
    raise InputError(f"No config file or bundled config named '{name}'. {suggestion(key, bundled)}")


def read_settings(path: Path, depth: int = 0) -> dict[str, Any]:
    """A file's settings, laid over those of the files that its `base` names."""
    if depth > MAX_BASES:
        raise InputError(f"{path}: its chain of `base` files is circular, or longer than {MAX_BASES}.")
    own = parse_yaml(read_text(path), path)
    if not isinstance(own, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    base = own.pop("base", None)
    return merge(read_settings(find_config(str(base), path.parent), depth + 1), own) if base else own


def merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        head, _, rest = str(key).partition(".")
        value = {rest: value} if rest else value
        if isinstance(value, Mapping):
            value = merge(merged[head] if isinstance(merged.get(head), Mapping) else {}, value)
        merged[head] = value
    return merged


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    before, after = flatten(old), flatten(new)
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return [f"{key}: {before.get(key)} -> {after.get(key)}" for key in changed]


def split_override(override: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"'{override}' is not an override. Write key=value, such as train.epochs=2.")
    return key, text


def parse_value(key: str, text: str) -> Any:
    # Paths and names stay text: YAML would read `output=007` as 7 and cut `a #1` at the hash.
    return text if key in ("name", "output", "data.root", "model.freeze") else parse_yaml(text, f"The value of {key}")


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    return {key: parse_value(key, text) for key, text in map(split_override, overrides)}


def build(model: type[Model], settings: Mapping[str, Any], prefix: str = "") -> Model:
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        problems = [_explain(model, problem, prefix) for problem in error.errors()]
        raise InputError("\n".join(dict.fromkeys(problems))) from error


def _explain(model: type[BaseModel], problem: Any, prefix: str) -> str:
    keys = [prefix + key for key in _keys(model)]
    parts = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        key = prefix + ".".join(parts)
        misplaced = [known for known in keys if known.endswith("." + parts[-1])]
        return f"Unknown key '{key}'. {suggestion(key, misplaced or keys)}"
    return f"{prefix}{'.'.join(parts[:2])}: {problem['msg']}, not {problem['input']!r}."


def _keys(model: type[BaseModel]) -> list[str]:
    keys = list(model.model_fields)
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys += [f"{name}.{key}" for key in _keys(type(field.default))]
    return keys


def load_config(name: str | Path, overrides: Iterable[str] | Mapping[str, Any] = ()) -> Config:
    """Read a YAML file or a bundled config. `overrides` are `key=value` strings, or values by dotted key."""
    path = find_config(name)
    changes = overrides if isinstance(overrides, Mapping) else parse_overrides(overrides)
    settings = merge({"name": path.stem}, read_settings(path))
    if "regularizers" in changes and isinstance(options := settings.get("terms"), Mapping):
        dropped = _regularizers(settings) - _regularizers(changes)  # the file's options for these go with them
        settings["terms"] = {name: own for name, own in options.items() if name not in dropped}
    config = build(Config, merge(settings, changes))
    if "method" in changes:
        config._inherited = frozenset(flatten(settings).keys() - flatten(merge({}, changes)).keys())
    return config


def overridden(config: Config, overrides: Mapping[str, Any]) -> Config:
    """A copy of `config` with some settings changed, by dotted key."""
    changed = build(Config, merge(config.model_dump(exclude_unset=True), overrides))
    inherited = flatten(config.model_dump(exclude_unset=True)) if "method" in overrides else config._inherited
    changed._inherited = frozenset(inherited) - flatten(merge({}, overrides)).keys()
    return changed


def _regularizers(settings: Mapping[str, Any]) -> set[str]:
    return set(build(Config, {"regularizers": settings.get("regularizers")}).regularizers)
