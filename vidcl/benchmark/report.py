"""A comparison's files: tables, plots, and one HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vidcl.benchmark import plots, tables
from vidcl.benchmark.comparison import Group
from vidcl.benchmark.tables import Table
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


def write_report(groups: Sequence[Group], tables_by_name: Mapping[str, Table], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables_by_name.items():
        for suffix, render in {"md": tables.markdown, "csv": tables.as_csv, "tex": tables.latex}.items():
            write_text(out / f"{name}.{suffix}", render(table))
    sizes = {group.label: group.runs[0]["task_sizes"] for group in groups}
    curves = plots.curves({group.label: group.runs for group in groups}, sizes)
    write_bytes(out / "accuracy.png", picture := plots.png(curves))
    write_bytes(out / "accuracy.pdf", plots.pdf(curves))
    for earlier in out.glob("accuracy_matrix-*.pdf"):
        earlier.unlink()
    sections = []
    for number, group in enumerate(groups, 1):
        matrix = plots.accuracy_matrix(group.runs)
        write_bytes(out / f"accuracy_matrix-{number}.pdf", plots.pdf(matrix))
        sections.append(_section(group) | {"matrix": _inline(plots.png(matrix))})
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html")
    write_text(out / "report.html", page.render(tables=tables_by_name, curves=_inline(picture), sections=sections))


def _section(group: Group) -> dict[str, Any]:
    return {
        "label": group.label,
        "run": group.runs[0],
        "pretraining": group.runs[0].get("pretraining_data", "not recorded"),
        "seeds": [run["config"]["seed"] for run in group.runs],
        "confusion": _inline(plots.png(plots.confusion(group.runs[0]))),
        "exemplars": _exemplars(group.folders[0] / "model"),
    }
