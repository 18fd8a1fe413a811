"""The shape of the project itself."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from rsa_ros.cli.reference import reference
from rsa_ros.model_folder import ModelFolder

ROOT = Path(__file__).resolve().parents[1]
# Each may import only those before it.
LAYERS = ["core", "messages", "bags", "evaluation", "training", "ros", "cli"]


def layer(module):
    part = [*module.split("."), ""][1]
    return LAYERS.index(part) if part in LAYERS else 0


def test_imports_point_one_way_and_only_the_nodes_import_rclpy():
    for path in (ROOT / "rsa_ros").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in names:
                assert not name.startswith("rsa_ros") or layer(name) <= layer(module), module
                assert not name.startswith("rclpy") or module.startswith("rsa_ros.ros."), module


def test_help_imports_nothing_heavy():
    script = "import sys, rsa_ros.cli.main as m; m.parser(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == reference()


def test_links_in_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("models/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_the_shipped_model_is_small():
    assert sum(file.stat().st_size for file in ModelFolder().path.rglob("*")) < 12e6
