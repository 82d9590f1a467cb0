import ast
import subprocess
import sys

from support import ROOT

# A module may import only those on its own line or below.
LAYERS = [
    {"__main__"},
    {"cli", "serve"},
    {"benchmark"},
    {"api"},
    {"engine"},
    {"methods"},
    {"terms"},
    {"memory", "readouts"},
    {"features"},
    {"models"},
    {"encoders"},
    {"data"},
    {"hardware", "model_folder", "config"},
    {"distributed", "files", "host_memory", "leases", "progress", "seeding"},
    {"errors", "__version__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def test_imports_point_one_way():
    upward = []
    for path in set((ROOT / "vidcl").rglob("*.py")) - {ROOT / "vidcl" / "__init__.py"}:
        own = path.relative_to(ROOT / "vidcl").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("vidcl"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upward += [(path.name, name) for name in targets if DEPTH.get(name, DEPTH["api"]) < DEPTH[own]]
    assert not upward


def test_help_preparation_and_reports_start_without_torch():
    modules = (
        "vidcl.cli, vidcl.features.cache, vidcl.cli.inspection, vidcl.data.preparation, vidcl.data.decoding.video, "
    )
    modules += "vidcl.benchmark.report, vidcl.host_memory"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
