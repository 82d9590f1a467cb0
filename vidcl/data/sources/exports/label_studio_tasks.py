"""The tasks in Label Studio's JSON and JSON-MIN exports, in one form."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from vidcl.data.sources.exports.matching import path_in
from vidcl.data.sources.searching import is_media
from vidcl.errors import InputError
from vidcl.files import read_text

Seconds = Annotated[float, Field(ge=0, lt=1e9)]
Frame = Annotated[int, Field(ge=0, lt=10**12)]
_SHAPES = ("rectangle", "polygon", "ellipse", "keypoint", "brush")
# Where an answer has its labels. Those on text and on time series are not among them.
_LABEL_KEYS = ("timelinelabels", "choices", "labels", *(f"{shape}labels" for shape in _SHAPES))
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class Range(_Record):
    """Frames count from 1, and the last one is included."""

    start: Frame
    end: Frame


class Interval(_Record):
    start: Seconds
    end: Seconds


class Keyframe(_Record):
    frame: Frame
    enabled: bool = True  # whether the box stays in view after this frame
    time: Seconds | None = None


class Answer(_Record):
    """Labels, and the part of the file that they are for."""

    control: str  # the name of the question, in the labelling config
    target: str  # the name of the player or picture that it is about
    labels: list[str]
    seconds: Interval | None
    ranges: list[Range] = []
    sequence: list[Keyframe] = []
    frames: Frame | None = Field(None, alias="framesCount")
    duration: Seconds | None = None
    is_choice: bool

    @property
    def kind(self) -> Literal["segment", "whole", "shape"]:
        if self.ranges or self.seconds:
            return "segment"
        return "whole" if self.is_choice else "shape"


class _Result(_Record):
    from_name: str = ""
    to_name: str = ""
    value: dict[str, Any] = {}


class _Annotation(_Record):
    result: list[_Result] | None = None
    was_cancelled: bool | None = Field(None, validation_alias=AliasChoices("was_cancelled", "skipped"))
    ground_truth: bool | None = None
    last_action: str | None = None
    updated_at: str | None = Field(None, validation_alias=AliasChoices("updated_at", "created_at"))


class _Task(_Record):
    data: dict[str, Any]
    annotations: list[_Annotation] | None = Field(None, validation_alias=AliasChoices("annotations", "completions"))
    predictions: list[Any] | None = None


@dataclass
class Annotation:
    answers: list[Answer]
    updated: str
    ground_truth: bool = False


@dataclass
class Task:
    place: str
    data: dict[str, Any]
    annotations: list[Annotation] = field(default_factory=list)  # without those that were skipped or rejected
    predicted: bool = False


def read_tasks(export: Path) -> list[Task]:
    try:
        content = json.loads(read_text(export))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{export} is not readable as JSON: {error}.") from error
    records = content if isinstance(content, list) else [content]
    if not records:
        raise InputError(f"{export} holds no tasks.")
    tasks: dict[object, Task] = {}
    for number, record in enumerate(records, 1):
        keys = record.keys() if isinstance(record, dict) else set()
        place = f"{export}, task {record['id']}" if "id" in keys else f"{export}, entry {number}"
        try:
            if "annotator" in keys or "annotation_id" in keys:  # JSON-MIN has a record for each annotation
                data, annotation = _short_record(record)
                tasks.setdefault(place, Task(place, data)).annotations.append(annotation)
            elif "data" in keys:
                tasks[number] = _full_record(place, _Task.model_validate(record))
            else:
                raise InputError(f"{place} is not a task of Label Studio's JSON or JSON-MIN export.")
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{place}, {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error
    return list(tasks.values())


def _full_record(place: str, record: _Task) -> Task:
    task = Task(place, record.data, predicted=bool(record.predictions))
    for annotation in record.annotations or []:
        if not annotation.was_cancelled and annotation.last_action != "rejected":
            answers = [_answer(result.from_name, result.to_name, result.value) for result in annotation.result or []]
            updated, ground_truth = annotation.updated_at or "", bool(annotation.ground_truth)
            task.annotations.append(Annotation(list(filter(None, answers)), updated, ground_truth))
    return task


def _short_record(record: dict[str, Any]) -> tuple[dict[str, Any], Annotation]:
    """A single choice is bare text, like the task's own data. Only its place tells: after id, before annotator."""
    keys = list(record)
    in_order = "id" in keys[1:] and "annotator" in keys[keys.index("id") :]
    data = {key: value for key, value in record.items() if key not in _BOOKKEEPING}
    answers = []
    for key in keys[keys.index("id") : keys.index("annotator")] if in_order else keys:
        if key in data and not (isinstance(data[key], str) and is_media(Path(path_in(data[key])))):
            for value in data[key] if isinstance(data[key], list) else [data[key]]:
                answers.append(_answer(key, "", {"choices": [value]} if isinstance(value, str) else value))
    return data, Annotation(list(filter(None, answers)), str(record.get("updated_at") or ""))


def _answer(control: str, target: str, value: object) -> Answer | None:
    if not isinstance(value, dict) or "text" in value:
        return None
    if "timelinelabels" in value and not value.get("ranges"):  # some versions repeat each box in this form
        return None
    labels = next((value[key] for key in _LABEL_KEYS if key in value), None)
    if isinstance(paths := value.get("taxonomy"), list):
        labels = ["/".join(map(str, path)) if isinstance(path, list) else path for path in paths]
    if not labels:
        return None
    derived = {
        "control": control,
        "target": target,
        "labels": [labels] if isinstance(labels, str) else labels,
        "seconds": value if {"start", "end"} & value.keys() else None,
        "is_choice": bool({"choices", "taxonomy"} & value.keys()) and not {"x", "points", "sequence"} & value.keys(),
    }
    answer = Answer.model_validate(value | derived)
    return answer if all(answer.labels) else None
