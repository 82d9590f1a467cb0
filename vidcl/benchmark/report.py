"""A comparison's files: three tables, a plot, and one HTML page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vidcl.benchmark import plots, tables
from vidcl.benchmark.comparison import Group
from vidcl.data.clip_file import ClipFile
from vidcl.data.clips import Clips
from vidcl.data.contact_sheet import class_strips
from vidcl.files import write_bytes, write_text
from vidcl.model_folder import checked_file, is_model, read_manifest

PICTURED_CLASSES = 12


def _inline(data: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _exemplars(model: Path) -> list[dict[str, Any]]:
    record = read_manifest(model)["current"] if is_model(model) else {"files": {}}
    if "memory" not in record["files"]:
        return []
    clips, pictures = Clips.of(ClipFile(checked_file(model, record["files"]["memory"]))), []
    for name, count, strip in class_strips(clips, record["classes"], cells=12, limit=PICTURED_CLASSES):
        strip.save(buffer := io.BytesIO(), "jpeg", quality=80)
        pictures.append({"name": name, "count": count, "picture": _inline(buffer.getvalue(), "jpeg")})
    return pictures


def write_report(groups: Sequence[Group], metrics: Sequence[str], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, render in {"table.md": tables.markdown, "table.csv": tables.as_csv, "table.tex": tables.latex}.items():
        write_text(out / name, render(groups, metrics))
    sizes = {group.label: group.runs[0]["task_sizes"] for group in groups}
    curves = plots.png(plots.curves({group.label: group.runs for group in groups}, sizes))
    write_bytes(out / "accuracy.png", curves)
    sections = [
        {
            "label": group.label,
            "run": group.runs[0],
            "seeds": [run["config"]["seed"] for run in group.runs],
            "matrix": _inline(plots.png(plots.accuracy_matrix(group.runs))),
            "confusion": _inline(plots.png(plots.confusion(group.runs[0]))),
            "exemplars": _exemplars(group.folders[0] / "model"),
        }
        for group in groups
    ]
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html")
    table = tables.cells(groups, metrics)
    write_text(out / "report.html", page.render(table=table, curves=_inline(curves), sections=sections))
