"""Which group is best, and how far each lies from a control on the same seeds."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

from vidcl.benchmark.comparison import Group
from vidcl.benchmark.metrics import direction
from vidcl.errors import InputError, look_up

CONFIDENCE = 0.95


class Difference(NamedTuple):
    mean: float
    margin: float | None  # half of the confidence interval; None for a single pair

    @property
    def excludes_zero(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin


def mean_difference(differences: Sequence[float]) -> Difference:
    """With Student's interval."""
    count = len(differences)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * stdev(differences) / count**0.5 if count > 1 else None
    return Difference(fmean(differences), margin)


def paired_differences(group: Group, control: Group, metric: str) -> list[float]:
    """One for each seed and class order that both have run."""
    own, other = group.values(metric), control.values(metric)
    return [own[key] - other[key] for key in own if key in other]


def best_rivals(group: Group, groups: Sequence[Group], metric: str) -> list[Group]:
    """Of the groups on `group`'s protocol, those with the best mean. There are none if all of them tie."""
    rivals = ((other, other.statistics(metric)) for other in groups if other.protocol == group.protocol)
    merits = {other: round(direction(metric) * figures[0], 9) for other, figures in rivals if figures}
    highest = max(merits.values(), default=None)
    best = [other for other, merit in merits.items() if merit == highest]
    return best if len(best) < len(merits) else []


def controls(groups: Sequence[Group], metric: str, baseline: Mapping[str, str]) -> dict[Group, Group]:
    """What each group is compared with: the most similar one that has the `baseline`'s settings, or else the best."""
    matching = _matching(groups, baseline)
    chosen = {}
    for group in groups:
        rivals = [other for other in matching if other.protocol == group.protocol]
        candidates = rivals if baseline else best_rivals(group, groups, metric) or rivals[:1]
        if candidates and group not in candidates:
            shared = {other: len(group.all_settings.items() & other.all_settings.items()) for other in candidates}
            chosen[group] = max(shared, key=shared.__getitem__)
    return chosen


def _matching(groups: Sequence[Group], baseline: Mapping[str, str]) -> list[Group]:
    matching = list(groups)
    for key, wanted in baseline.items():
        look_up({name: None for group in groups for name in group.all_settings}, key, "setting in --baseline")
        values = {group: group.all_settings[key] for group in matching if key in group.all_settings}
        matching = [group for group, value in values.items() if _plain(value) == _plain(wanted)]
        if not matching:
            found = ", ".join(sorted(set(values.values()))) or "nothing"
            raise InputError(f"No row has the baseline's {key}={wanted}. The rows that match so far have: {found}.")
    return matching


def _plain(text: str) -> str | float:
    """`im+ewc` is `im + ewc`, `true` is `True`, `null` is `None`, and `1e-3` is `0.001`."""
    try:
        return float(text)
    except ValueError:
        return "none" if text == "null" else text.replace(" ", "").casefold()
