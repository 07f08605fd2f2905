import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from structgen.errors import InputError
from structgen.settings import SPACE_LIMITS, load_settings

ROOT = Path(__file__).parents[1]


def test_the_operator_sets_limits_on_a_space_too(monkeypatch):
    assert load_settings().host == "127.0.0.1"
    assert not load_settings().shared
    monkeypatch.setenv("SPACE_ID", "someone/structgen")
    monkeypatch.setenv("STRUCTGEN_MAX_ROWS", "7")
    assert load_settings().shared
    limits = load_settings().limits
    assert (limits.max_rows, limits.max_new_tokens) == (7, SPACE_LIMITS.max_new_tokens)


@pytest.mark.parametrize(
    ("name", "value"), [("MAX_ROWS", "many"), ("PORT", "0"), ("LOGIN", "x"), ("SGLANG_OPTIONS", "[]")]
)
def test_a_bad_setting_is_named(name, value, monkeypatch):
    monkeypatch.setenv(f"STRUCTGEN_{name}", value)
    with pytest.raises(InputError, match=f"STRUCTGEN_{name}"):
        load_settings()


# Each package may import only those on later lines.
LAYERS = [
    "__init__ __main__",
    "cli",
    "api ui",
    "run",
    "store",
    "learning",
    "job",
    "recipe",
    "prompt",
    "quality",
    "engines",
    "compiler",
    "schema tables",
    "documents values",
    "sampling",
    "records settings encoding machine",
    "errors",
]


def imports():
    """Each (file, its package, the package that it imports), wherever in the file the import stands."""
    for file in (ROOT / "structgen").rglob("*.py"):
        own = file.relative_to(ROOT / "structgen").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [f"{prefix}{alias.name}".split(".") for alias in node.names]
                yield from ((file, own, [*name, "__init__"][1]) for name in names if name[0] == "structgen")


def test_imports_point_one_way():
    depth = {package: depth for depth, line in enumerate(LAYERS) for package in line.split()}
    found = list(imports())
    assert len(found) > 100
    assert [(file.name, own, used) for file, own, used in found if used != own and depth[used] <= depth[own]] == []


def test_the_store_knows_no_job_or_engine():
    assert not {used for _, own, used in imports() if own == "store"} & {"job", "recipe", "engines", "tables"}


def test_no_files_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "structgen").rglob("*.py")
    }
    graph = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module in files:
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in files else node.module for name in inner} - {module}
    assert len(list(TopologicalSorter(graph).static_order())) > 200
