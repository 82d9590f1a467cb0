"""The routes that change a model. All need the token. Each request is one step, saved whole or not at all."""

from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from vidcl.api.editing import Edit
from vidcl.api.learner import Learner
from vidcl.data.decoding.jobs import Settings
from vidcl.data.origins import LearntClip
from vidcl.serve import uploads
from vidcl.serve.limits import FILES_A_REQUEST, JSON_BYTES, LONGEST_NAME, Refusal
from vidcl.serve.looking import Current, Unlabelled
from vidcl.serve.replies import Reply
from vidcl.serve.service import Parts, Service

router = APIRouter(prefix="/review", tags=["review"], max_body_size=JSON_BYTES)
upload_router = APIRouter(prefix="/review", tags=["review"])
T = TypeVar("T")
Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
_GLANCE = Settings(frames=1, short_side=32)


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Labels(_Body):
    labels: dict[str, Name] = Field(min_length=1, description="The class of each clip, by the clip's id.")


class NewClass(_Body):
    name: Name


class Renaming(_Body):
    old: str
    new: Name


class Forgetting(_Body):
    classes: list[str] = []
    clips: list[str] = Field([], description="The ids of clips.")
    version: str | None = Field(None, description="Without it, the answer only says what would be forgotten.")


class Undoing(_Body):
    version: str = Field(description="The version to take back. If the model has changed since, nothing is undone.")


async def _change(parts: Service, action: Callable[[Learner], T], version: str | None = None) -> T:
    return await parts.changes.run(lambda: parts.keeper.change(action, version))


def _held(learner: Learner, ids: list[str]) -> list[LearntClip]:
    """`Learner` would take any other text for a path or a pattern, which no request may name."""
    held = {clip.id: clip for clip in learner.clips()}
    if not held.keys() >= set(ids):
        raise Refusal(404, "The model has no clip of this id. It may have been forgotten.")
    return [held[own] for own in ids]


@upload_router.post("/learn", openapi_extra=uploads.described(with_labels=True))
async def learn(request: Request, parts: Parts) -> Reply:
    """Learn uploaded clips, with a `label` for each or one for all. A clip that the model has takes the new label."""
    async with parts.reception.receiving(request, FILES_A_REQUEST) as (files, labels):
        labels = labels * len(files) if len(labels) == 1 else labels
        if len(labels) != len(files) or not all(label.strip() and len(label) <= LONGEST_NAME for label in labels):
            raise Refusal(400, f"Give a 'label' of 1 to {LONGEST_NAME} characters for each 'file', or one for all.")
        for upload in files:  # the limits hold for these files too
            await parts.predictor.decode(upload.path, upload.name, _GLANCE)
        pairs = list(zip(files, labels, strict=True))
        return Reply(await _change(parts, lambda learner: learner.learn(pairs, relabel=True)))


@router.post("/pool/learn")
async def learn_from_pool(parts: Parts, pool: Unlabelled, body: Labels) -> Reply:
    """Learn clips that were suggested."""
    pairs = [(pool.path(own), label) for own, label in body.labels.items()]
    update = await _change(parts, lambda learner: learner.learn(pairs, relabel=True))
    pool.retire(body.labels.keys())
    return Reply(update)


@router.post("/classes")
async def add_class(parts: Parts, body: NewClass) -> Reply:
    """Learn a class from its name alone."""
    return Reply(await _change(parts, lambda learner: learner.learn(names=body.name)))


@router.post("/rename")
async def rename(parts: Parts, body: Renaming) -> Reply:
    """Rename a class. If there is a class of the new name, the two are merged."""
    return Reply(await _change(parts, lambda learner: learner.rename(body.old, body.new)))


@router.post("/relabel")
async def relabel(parts: Parts, body: Labels) -> Reply:
    """Move learnt clips to other classes. The answer has an entry for each of those classes."""

    def move(learner: Learner) -> list[Edit]:
        by_label = defaultdict(list)
        for clip in _held(learner, list(body.labels)):
            by_label[body.labels[clip.id]].append(clip)
        return [learner.relabel(clips, label) for label, clips in by_label.items()]

    return Reply(await _change(parts, move))


@router.post("/forget")
async def forget(parts: Parts, served: Current, body: Forgetting) -> Reply:
    """Remove classes or clips for good, and erase the history. Ask once without `version`, to see what would go.

    That answer has the version. Sending it back makes sure that exactly this is forgotten.
    """

    def remove(learner: Learner) -> Edit:
        return learner.forget(body.classes, _held(learner, body.clips), dry_run=body.version is None)

    if body.version is None:
        return Reply({"edit": await parts.reading.run(lambda: remove(served.learner)), "version": served.version})
    return Reply({"edit": await _change(parts, remove, body.version), "version": parts.keeper.current.version})


@router.post("/undo")
async def undo(parts: Parts, body: Undoing) -> Reply:
    """Take back the last change."""
    await parts.changes.run(lambda: parts.keeper.undo(body.version))
    return Reply({"version": parts.keeper.current.version})
