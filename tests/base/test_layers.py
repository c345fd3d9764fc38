"""Dependencies point one way, as docs/architecture.md draws them."""

import ast
import graphlib
import re

import pytest

from tests.support import ROOT

# A folder may include those of lower layers. Every folder that is not named is a family.
LAYERS = [["core"], ["gpu", "sky"], ["engine"], ["filters"], ["io"], ["jobs"], ["batch"], ["cli"]]
BESIDE_THE_FAMILIES = 4
INCLUDE = re.compile(r'(?m)^#include "(\w+)/')


def layer_of(folder):
    return next((i for i, names in enumerate(LAYERS) if folder in names), BESIDE_THE_FAMILIES)


def wrong_includes(folder, text):
    included = set(INCLUDE.findall(text)) - {folder, "etendue", "hwy"}
    return sorted(other for other in included if layer_of(other) >= layer_of(folder))


def sources(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".cpp", ".hpp", ".cl")]


@pytest.mark.parametrize(
    ("folder", "other"),
    [("align", "subtract"), ("rht", "io"), ("io", "hog"), ("core", "gpu"), ("jobs", "cli")],
)
def test_the_rule_knows_a_wrong_include(folder, other):
    assert wrong_includes(folder, f'#include "core/job.hpp"\n#include "{other}/a.hpp"') == [other]


def test_no_include_points_the_wrong_way():
    found = {
        str(path.relative_to(ROOT)): wrong
        for path in sources(ROOT / "src")
        if (wrong := wrong_includes(path.relative_to(ROOT / "src").parts[0], path.read_text()))
    }
    assert found == {}


def test_public_headers_need_no_private_one():
    for path in sources(ROOT / "include"):
        assert set(INCLUDE.findall(path.read_text())) <= {"etendue"}, path


def test_the_front_ends_name_no_keyword_of_a_header():
    """The demo does, as it makes scenes."""
    keyword = re.compile(r'"(C(TYPE|DELT|RVAL|RPIX|UNIT)|BUNIT|GAIN|KERN[BNV]|ANG(ZERO|TURN))')
    files = [*sources(ROOT / "src/cli"), *sources(ROOT / "python"), *ROOT.glob("python/*/*.py")]
    assert [p.name for p in files if "demo" not in p.name and keyword.search(p.read_text())] == []


def test_the_python_modules_import_in_no_circle():
    graph = {}
    for path in ROOT.glob("python/etendue/_*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        own = [node for node in nodes if isinstance(node, ast.ImportFrom) and node.level]
        graph[path.stem] = {node.module or each.name for node in own for each in node.names}
        assert "import_module" not in path.read_text()
    assert "_dask_rht" in graph["_rht"]
    graphlib.TopologicalSorter(graph).prepare()
