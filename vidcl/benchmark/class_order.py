"""The order in which a store's classes arrive."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from vidcl.config.schema import DataConfig
from vidcl.data.store import Store
from vidcl.errors import InputError, look_up
from vidcl.seeding import stream


def class_order(store: Store, present: np.ndarray, settings: DataConfig, seed: int) -> np.ndarray:
    """The store's labels in their order of arrival. `present` are those that have training clips, sorted."""
    order, fixed = present.copy(), store.meta["fixed_classes"]
    if settings.class_order is not None and settings.class_order_seed is not None:
        raise InputError("data.class_order and data.class_order_seed both set the order. Set one of them to null.")
    if settings.class_order_seed is not None:
        movable = order >= fixed
        order[movable] = stream(settings.class_order_seed, "class order").permutation(order[movable])
    elif settings.class_order == "seed":
        order = np.append(np.arange(fixed), fixed + published_permutation(len(store.classes) - fixed, seed))
    elif settings.class_order is not None:
        order = np.array(_listed_labels(settings.class_order, store.classes), np.int64)
    order = order[np.isin(order, present)][: settings.classes]
    if len(order) < len(present[: settings.classes]):
        missing = np.setdiff1d(present, order)
        raise InputError(
            f"data.class_order leaves out {len(missing)} classes, such as '{store.classes[missing[0]]}'. "
            f"List them too, or set data.classes={len(order)} to use only those that it has."
        )
    return order


def published_permutation(classes: int, seed: int) -> np.ndarray:
    """The order that TCD, SimpleCIL and RanPAC draw for a seed, with NumPy's legacy generator."""
    if seed >= 2**32:
        raise InputError("data.class_order=seed needs a seed below 2^32.")
    return np.random.RandomState(seed).permutation(classes)


def _listed_labels(listed: Sequence[int] | Sequence[str], classes: list[str]) -> list[int]:
    by_name = {name: label for label, name in enumerate(classes)}
    labels = []
    for entry in listed:
        if isinstance(entry, str):
            labels.append(look_up(by_name, entry, "class in data.class_order"))
        elif by_name.get(str(entry), entry) != entry:
            raise InputError(f"In data.class_order, {entry} could be a position or a name. Put the names in quotes.")
        elif 0 <= entry < len(classes):
            labels.append(entry)
        else:
            raise InputError(f"data.class_order has {entry}, but the classes are numbered 0 to {len(classes) - 1}.")
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"data.class_order has '{classes[repeated[0]]}' twice.")
    return labels
