"""What an install gets: the wheel's files, and the libraries that it asks for."""

import ast
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from helpers import write

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def built(target, project):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", target], cwd=project, check=True
    )
    (path,) = (project / "dist").iterdir()
    return path


def test_the_wheel_made_from_the_sdist_has_the_whole_package_and_no_more(tmp_path):
    clone = tmp_path / "克隆 a"
    shutil.copytree(SOURCE, clone / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    for stray in ("model/model.json", "field.tif", "benchmarks/work/a.tif", "src/a/.DS_Store"):
        write(clone / stray, "stray")
    with tarfile.open(built("sdist", clone)) as sdist:
        sdist.extractall(tmp_path / "sdist", filter="data")
    (project,) = (tmp_path / "sdist").iterdir()
    assert not [p for p in project.rglob("*") if p.is_file() and p.read_bytes() == b"stray"]

    with zipfile.ZipFile(built("wheel", project)) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = [p for p in SOURCE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    assert packed == {path.relative_to(SOURCE).as_posix() for path in files}
    assert {".html", ".js", ".css"} <= {Path(name).suffix for name in packed}


def test_every_library_that_the_package_imports_is_declared():
    imported = set()
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {each.name.partition(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    project = SETTINGS["project"]
    asked = project["dependencies"] + project["optional-dependencies"]["cluster"]
    declared = {re.match(r"[\w-]+", each)[0] for each in asked}
    provided = {
        module
        for module, names in packages_distributions().items()
        if declared & {name.lower().replace("_", "-") for name in names}
    }
    assert imported - provided - sys.stdlib_module_names == {"cropwalk"}
