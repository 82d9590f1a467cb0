"""Write docs/api.md from the docstrings. A test checks that the page is up to date."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vidcl import InputError, Learner, read_clip
from vidcl.api.auditing import Finding
from vidcl.api.editing import Edit
from vidcl.api.evaluation import Confusion, Evaluation, Mistake
from vidcl.api.events.detection import Event
from vidcl.api.events.evaluation import EventScores
from vidcl.api.prediction import Embeddings, Neighbour, Prediction
from vidcl.api.suggesting import Suggestion
from vidcl.api.updating import Update
from vidcl.api.upgrading import Upgrade
from vidcl.benchmark.run import run
from vidcl.config import load_config
from vidcl.data.origins import LearntClip
from vidcl.engine.ledger import Step
from vidcl.terms import TERMS

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# Python reference

`tools/api_reference.py` writes this page from the docstrings. [A model that keeps learning](learning.md) introduces the
`Learner`, and [Extending](extending.md) covers what plugins build on.

In the signatures, `Where` is a path, `Clip` is [a path, bytes or pixels](learning.md#clips-from-a-program), `Data` is a
path or labelled clips, and `ClipSpec` [names learnt clips](editing.md#naming-clips).
"""
RESULTS = Update, Prediction, Neighbour, Embeddings, Evaluation, Mistake, Confusion, Event, EventScores
RESULTS_OF_EDITING = Finding, Suggestion, Edit, Upgrade, LearntClip, Step


def prose(owner: Any) -> str:
    """A docstring as Markdown: its arguments become a list, and the pages that it names become links."""
    text = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", inspect.cleandoc(owner.__doc__))
    summary, _, arguments = re.sub(r"Returns:\n +", "Returns: ", text).partition("Args:\n")
    arguments, _, returns = arguments.partition("\n\nReturns: ")
    arguments = re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.M).replace("\n    ", "\n  ")
    return summary + arguments + (returns and f"\n\nIt returns this: {returns}")


def function(name: str, owner: Callable[..., Any]) -> str:
    """The signature is taken from the source, where its types have their short names."""
    node = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
    assert isinstance(node, ast.FunctionDef) and node.returns
    arguments = re.sub(r"^(self|cls),? ?", "", ast.unparse(node.args)).replace("=", " = ")
    returns = "" if owner.__name__ == "__init__" else " -> " + ast.unparse(node.returns).strip("'")
    signature = textwrap.fill(f"{name}({arguments}){returns}", 110, subsequent_indent="    ")
    return f"### `{name}`\n\n```text\n{signature}\n```\n\n{prose(owner)}\n"


def fields(kind: type) -> str:
    """The lines that declare a result's fields, with their comments."""
    lines, node = (source := inspect.getsource(kind)).splitlines(), ast.parse(source).body[0]
    assert isinstance(node, ast.ClassDef)
    declared = [part for part in node.body if isinstance(part, ast.AnnAssign)]
    own_lines = lines[declared[0].lineno - 1 : declared[-1].end_lineno]
    shown = (re.sub(r" = [^#]*?(  #|$)", r"\1", line.strip()) for line in own_lines)
    about = f"{prose(kind)}\n\n" if ast.get_docstring(node) else ""
    return f"### `{kind.__name__}`\n\n{about}```text\n" + "\n".join(shown) + "\n```\n"


def sections() -> Iterator[str]:
    yield INTRODUCTION
    yield f"## The learner\n\n{prose(Learner)}\n"
    yield function("vidcl.Learner", Learner.__init__)
    for name, member in vars(Learner).items():
        if isinstance(member, property):
            yield f"### `Learner.{name}`\n\n{prose(member)}\n"
        elif not name.startswith("_"):
            yield function(f"Learner.{name}", getattr(member, "__func__", member))
    yield "## What it returns\n"
    yield from map(fields, (*RESULTS, *RESULTS_OF_EDITING))
    yield "## Functions and errors\n"
    yield function("vidcl.read_clip", read_clip)
    yield function("vidcl.config.load_config", load_config)
    yield function("vidcl.benchmark.run.run", run)
    yield f"### `vidcl.InputError`\n\n{prose(InputError)}\n"
    yield "## Terms\n\n[Methods](methods.md) says which terms each method has, and gives their options.\n"
    # Their equations would be taken for Markdown.
    yield from (f"### `{name}`\n\n```text\n{inspect.getdoc(term)}\n```\n" for name, term in TERMS.items())


def page() -> str:
    return "\n".join(sections())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
