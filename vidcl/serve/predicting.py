"""The routes for programs: predictions, health, and what the model is."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request

from vidcl import __version__
from vidcl.api.prediction import Neighbour, Prediction
from vidcl.serve import uploads
from vidcl.serve.gate import needs_token
from vidcl.serve.keeper import Served
from vidcl.serve.limits import Limits
from vidcl.serve.replies import Reply
from vidcl.serve.service import Parts

router = APIRouter(tags=["predicting"])
REFUSALS = {
    400: "The request holds no file, or more than one.",
    401: "The token is wrong, or is needed.",
    408: "The upload stalled.",
    413: "The upload is too large.",
    422: "The file cannot be read, or lasts too long; or an option is out of range.",
    503: "The queue is full. Try again after `Retry-After` seconds.",
}


@dataclass
class Problem:
    detail: str


@dataclass
class Ranked:
    label: str
    score: float


@dataclass
class Answer:
    """The fields of `vidcl predict --json`, and the version of the model that gave them."""

    path: str
    label: str
    score: float
    top: list[Ranked]
    energy: float
    version: str
    unknown: bool | None = None
    nearest: list[Neighbour] | None = None


@dataclass
class Health:
    """The status is `stale` while the folder's model cannot be loaded, and an earlier one answers."""

    status: Literal["ok", "stale"]
    version: str
    waiting: int


@dataclass
class About:
    version: str
    classes: list[str]
    clips: int
    accuracy: float | None
    method: str
    device: str
    false_alarms: float
    limits: Limits
    vidcl: str


def answer(prediction: Prediction, name: str, served: Served) -> dict[str, object]:
    fields = asdict(replace(prediction, path=name)) | {"version": served.version}
    return {key: value for key, value in fields.items() if value is not None}


@router.post(
    "/predict",
    response_model=Answer,
    openapi_extra=uploads.described(),
    responses={status: {"description": text, "model": Problem} for status, text in REFUSALS.items()},
)
async def predict(
    request: Request,
    parts: Parts,
    top_k: Annotated[int, Query(ge=1, le=100_000, description="How many classes to rank.")] = 3,
    nearest: Annotated[int, Query(ge=0, le=100, description="How many stored clips to name. Needs the token.")] = 0,
) -> Reply:
    """Classify one uploaded video or image."""
    if nearest and not request.scope.get("has_token"):
        raise needs_token("The names of stored clips are private.")
    async with parts.reception.receiving(request) as ((upload,), _):
        served = await parts.keeper.latest()
        async with parts.predictor.decoded(request, served.learner, upload) as clip:
            prediction = await parts.predictor.predict(served.learner, clip, top_k, nearest)
    return Reply(answer(prediction, upload.name, served))


@router.get("/health", response_model=Health)
async def health(parts: Parts) -> Reply:
    """Whether the server answers, and how many requests with a clip are in it."""
    keeper = parts.keeper
    return Reply(Health("stale" if keeper.problem else "ok", keeper.current.version, parts.reception.waiting))


@router.get("/model", response_model=About)
async def model(parts: Parts) -> Reply:
    """The model's classes and its held-out accuracy in per cent, and the server's limits."""
    served = await parts.keeper.latest()
    state = served.learner.state
    about = About(
        served.version,
        served.learner.classes,
        clips=len(state.ledger.digests),
        accuracy=state.judgement.accuracy(),
        method=state.config.method,
        device=state.device.type,
        false_alarms=state.config.false_alarms,
        limits=parts.limits,
        vidcl=__version__,
    )
    return Reply(about)
