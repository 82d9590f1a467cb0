"""The parts that a server's routes work with."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request

from vidcl.serve.keeper import Keeper
from vidcl.serve.limits import Limits
from vidcl.serve.pool import Pool
from vidcl.serve.predictor import Predictor
from vidcl.serve.tasks import Runner
from vidcl.serve.uploads import Reception


@dataclass
class Service:
    limits: Limits
    keeper: Keeper
    reception: Reception
    predictor: Predictor
    pool: Pool | None
    changes: Runner  # one at a time
    reading: Runner  # pictures, audits and lists, none of which may hold up the event loop

    @classmethod
    def open(
        cls, stack: ExitStack, folder: Path, overrides: dict[str, Any], pool_folder: Path | None, limits: Limits
    ) -> "Service":
        """Load the model. Closing `stack` ends every thread and process."""
        pool = stack.enter_context(closing(Pool(pool_folder))) if pool_folder else None
        keeper = stack.enter_context(closing(Keeper(folder, overrides, pool.drop_survey if pool else lambda: None)))
        predictor = stack.enter_context(closing(Predictor(limits, keeper.current.learner.state.embedder.batch_size)))
        changes, reading = (
            stack.enter_context(closing(runner)) for runner in (Runner("changing"), Runner("reading", 2))
        )
        return cls(limits, keeper, Reception(limits), predictor, pool, changes, reading)


async def _of_request(request: Request) -> Service:
    return request.app.state.service


Parts = Annotated[Service, Depends(_of_request)]
