"""The routes through which the page looks at a model. All need the token, and none changes anything."""

import asyncio
from collections import defaultdict
from concurrent import futures
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from vidcl.data.origins import LearntClip
from vidcl.serve import previews, uploads
from vidcl.serve.keeper import Served
from vidcl.serve.limits import FILES_A_REQUEST, Refusal
from vidcl.serve.pool import Pool
from vidcl.serve.predicting import answer
from vidcl.serve.replies import Reply
from vidcl.serve.service import Parts
from vidcl.serve.tasks import Interrupted

router = APIRouter(prefix="/review", tags=["review"])
EXEMPLARS, RANKED, NEAREST = 4, 5, 4
SURVEY_WAIT_SECONDS = 1.0


async def _current(parts: Parts) -> Served:
    """An older model may hold clips that the folder's has forgotten, so it shows none."""
    served = await parts.keeper.latest()
    if problem := parts.keeper.problem:
        raise Refusal(503, f"The model's folder cannot be loaded. {problem}")
    return served


async def _pool(parts: Parts) -> Pool:
    if not parts.pool:
        raise Refusal(404, "This server has no pool. Start it with --pool and a folder of unlabelled clips.")
    return parts.pool


Current = Annotated[Served, Depends(_current)]
Unlabelled = Annotated[Pool, Depends(_pool)]


def _varied(clips: list[LearntClip], count: int) -> list[LearntClip]:
    """Clips of different recordings come first."""
    firsts = list({clip.group or clip.id: clip for clip in reversed(clips)}.values())[::-1]
    return list(dict.fromkeys([*firsts[:count], *clips[:count]]))[:count]


def _classes(served: Served) -> list[dict[str, Any]]:
    by_class = defaultdict(list)
    for clip in served.learner.clips():
        by_class[clip.label].append(clip)
    recall = dict(zip(served.learner.classes, served.learner.state.judgement.recall, strict=False))
    return [
        {
            "name": name,
            "clips": len(by_class[name]),
            "recall": recall.get(name),
            "exemplars": _varied([clip for clip in by_class[name] if clip.id in served.pictured], EXEMPLARS),
        }
        for name in served.learner.classes
    ]


@router.get("/status")
async def status(parts: Parts, served: Current) -> Reply:
    """The model's version, and how far a change that is under way has come."""
    return Reply({"version": served.version, "progress": parts.changes.progress})


@router.get("/overview")
async def overview(parts: Parts, served: Current) -> Reply:
    """The classes with some exemplars of each, and the steps that led to the model."""
    state = served.learner.state
    return Reply(
        {
            "name": parts.keeper.folder.resolve().name,
            "version": served.version,
            "erasures": served.erasures,
            "undoable": served.undoable,
            "classes": await parts.reading.run(lambda: _classes(served)),
            "steps": served.learner.steps,
            "accuracy": state.judgement.accuracy(),
            "basis": state.judgement.basis,
            "reads_names": bool(state.readouts.chosen.uses_names and state.config.model.text),
            "pool": parts.pool and parts.pool.folder.name,
            "limits": asdict(parts.limits) | {"files": FILES_A_REQUEST},
        }
    )


@router.get("/clips")
async def clips(parts: Parts, served: Current, label: str) -> Reply:
    """The clips of one class, the latest first."""
    held = await parts.reading.run(served.learner.clips)
    return Reply([clip for clip in reversed(held) if clip.label == label])


@router.get("/clips/{clip_id}/pictures")
async def pictures(parts: Parts, served: Current, clip_id: str, size: previews.Size = "small") -> Reply:
    """The stored frames of a clip, below one another in a JPEG file. It is null if the model has none."""

    def draw() -> dict[str, int | str] | None:
        frames = served.learner.frames(clip_id)
        return None if frames is None else previews.strip(frames, size)

    return Reply(await parts.reading.run(draw))


@router.post("/look", openapi_extra=uploads.described())
async def look(request: Request, parts: Parts, served: Current) -> Reply:
    """An uploaded clip's prediction, its nearest stored clips and its pictures. The server keeps nothing of it."""
    async with (
        parts.reception.receiving(request) as ((upload,), _),
        parts.predictor.decoded(request, served.learner, upload) as clip,
    ):
        prediction = await parts.predictor.predict(served.learner, clip, RANKED, NEAREST)
        strip = await parts.reading.run(lambda: previews.strip(clip, "large"))
    return Reply(answer(prediction, upload.name, served) | {"pictures": strip})


@router.get("/audit")
async def audit(parts: Parts, served: Current, count: Annotated[int, Query(ge=1, le=1000)] = 24) -> Reply:
    """The learnt clips whose labels the other clips speak against, the likeliest to be wrong first."""
    findings = await parts.reading.run(served.learner.audit)
    return Reply([each for each in findings if each.suggested != each.label or each.is_contradicted][:count])


@router.get("/suggestions")
async def suggestions(pool: Unlabelled, served: Current, count: Annotated[int, Query(ge=1, le=1000)] = 12) -> Reply:
    """The clips of the pool to label next. While they are being chosen the status is 202: ask again."""
    task = pool.survey(served, count)
    await asyncio.to_thread(futures.wait, [task.future], SURVEY_WAIT_SECONDS)
    if not task.future.done() or isinstance(task.future.exception(), Interrupted):
        return Reply({"progress": task.progress}, 202)
    pool.drop_survey()  # the next request must see the files that have come since
    return Reply({"suggestions": list(map(pool.described, task.future.result()[:count]))})


@router.get("/pool/{clip_id}/pictures")
async def pool_pictures(parts: Parts, pool: Unlabelled, clip_id: str, size: previews.Size = "small") -> Reply:
    """The frames of a suggested clip."""
    path = pool.path(clip_id)
    clip = await parts.predictor.decode(path, path.name, previews.decoding_for(size), any_length=True)
    return Reply(await parts.reading.run(lambda: previews.strip(clip, size)))
