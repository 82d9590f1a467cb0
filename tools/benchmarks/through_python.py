"""`RECIPE PRECISION TRAIN TEST`: print the seconds that a `Learner` takes to learn one folder, and to predict another.

It uses only what every release has, since it also runs on other checkouts.
"""

import sys
import time

from vidcl import Learner


def main(recipe: str, precision: str, train: str, test: str) -> None:
    learner = Learner(recipe, {"train.precision": precision})
    started = time.perf_counter()
    learner.learn(train)
    learnt = time.perf_counter()
    learner.predict(test)
    print(learnt - started, time.perf_counter() - learnt)


if __name__ == "__main__":
    main(*sys.argv[1:])
