"""Decoding in other processes, and predicting for several requests at once."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from starlette.requests import ClientDisconnect, Request

from vidcl.api import intake
from vidcl.api.given import Upload
from vidcl.api.learner import Learner
from vidcl.api.prediction import Prediction
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import Job, Settings
from vidcl.data.decoding.pool import Team
from vidcl.serve.limits import Limits, Refusal
from vidcl.serve.tasks import Runner


class _Question(NamedTuple):
    learner: Learner
    clip: CodedClip
    top_k: int
    nearest: int
    answer: Future[Prediction]


class Predictor:
    def __init__(self, limits: Limits, batch_size: int) -> None:
        self._limits = limits
        # With a second process, one slow file does not hold up all the others.
        self._team = Team(max(intake.decoding_workers(), 2), limits.silence_seconds)
        self._team.start()
        # Raw frames are large. Only so many clips are decoded as keep the encoder busy, and the rest wait as files.
        self._room = asyncio.Semaphore(len(self._team) + 2 * batch_size)
        self._runner, self._lock = Runner("predicting"), threading.Lock()
        self._questions: deque[_Question] = deque()

    async def decode(self, path: Path, name: str, settings: Settings, any_length: bool = False) -> CodedClip:
        longest = None if any_length else self._limits.clip_seconds
        job = Job(path, longest=longest, patience=self._limits.decoding_seconds)
        (outcome,) = await asyncio.wrap_future(self._team.submit(job, settings))
        if outcome.clip is None:
            cause = outcome.cause.replace(repr(str(path))[1:-1], name)  # where the server keeps a file is private
            raise Refusal(422, f"{name}: {cause}.")
        return outcome.clip

    @asynccontextmanager
    async def decoded(self, request: Request, learner: Learner, upload: Upload) -> AsyncIterator[CodedClip]:
        """The upload as `learner` takes it, once there is room for its frames."""
        async with self._room:
            if await request.is_disconnected():
                raise ClientDisconnect
            yield await self.decode(upload.path, upload.name, intake.decoding_for(learner.state))

    async def predict(self, learner: Learner, clip: CodedClip, top_k: int, nearest: int) -> Prediction:
        """No request waits for others to come. A batch is whatever has gathered while the encoder was busy."""
        question = _Question(learner, clip, top_k, nearest, Future())
        with self._lock:
            self._questions.append(question)
        self._runner.start(self._answer_some)
        return await asyncio.wrap_future(question.answer)

    def close(self) -> None:
        self._team.close()
        self._runner.close()

    def _answer_some(self) -> None:
        batch: list[_Question] = []
        with self._lock:
            learner = self._questions[0].learner if self._questions else None
            while self._questions and self._questions[0].learner is learner:
                question = self._questions.popleft()
                if question.answer.set_running_or_notify_cancel():
                    batch.append(question)
                if len(batch) == question.learner.state.embedder.batch_size:
                    break
        if batch:
            _answer(batch)


def _answer(batch: list[_Question]) -> None:
    top_k, nearest = max(each.top_k for each in batch), max(each.nearest for each in batch)
    try:
        predictions = batch[0].learner.predict([each.clip for each in batch], top_k, nearest=nearest)
    except Exception as error:
        if len(batch) == 1:
            batch[0].answer.set_exception(error)
        else:  # only the request at fault should fail
            for question in batch:
                _answer([question])
        return
    for question, prediction in zip(batch, predictions, strict=True):
        neighbours = (prediction.nearest or ())[: question.nearest] if question.nearest else None
        question.answer.set_result(replace(prediction, top=prediction.top[: question.top_k], nearest=neighbours))
