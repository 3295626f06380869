"""Imports point down, and `import arrayx` stays light."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import arrayx

PACKAGE = Path(arrayx.__file__).parent
LAYERS = [
    {"_base"},
    {"_ir"},
    {"_xla"},
    {"_host"},
    {"_core"},
    {"_prims"},
    {"_api"},
    {"autograd"},
    {"_transforms"},
    {
        "linalg",
        "fft",
        "fused",
        "special",
        "stats",
        "random",
        "sparse",
        "sharding",
        "cuda",
        "xla",
        "_implicit",
    },
    {"_kinds"},
    {"_interop", "_stored"},
    {"__init__", "__main__"},
]
PUBLIC_ONLY = {"nn", "numpy", "optim", "scipy", "data", "vision", "tensorboard", "torch"}
# Their way to NumPy itself, and to their kind of array.
FOR_FACADES = ("_api.interop.host_calls.", "_api.interop.elements.", "_kinds.")
FOR_FACADES += (
    "_api.interop.conversion.as_new_leaf",
    "_core.storages.all_or_nothing",
    "_core.outside_draws.",
    "_api.interop.numpy_operators.",
    "_transforms.compiled.following.",
)
FOR_FACADES += ("_api.interop.direct_calls.", "_api.aliasing.memory_order.", "_api.aliasing.strided_views.")
FOR_FACADES += (
    "_base.stable_names.",
    "_base.optional.",
    "_base.call_sites.call_for_user",
    "_implicit.",
    "_interop.contents.",
    "_interop.scipy_calls.",
)
LOADED_ON_FIRST_USE = "__init__", "numpy"
RANK = {name: rank for rank, names in enumerate([*LAYERS, PUBLIC_ONLY]) for name in names}


def imports(node):
    """What a module imports when it runs, also inside a function or by a literal name."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
        if isinstance(name := node.args[0], ast.Constant):
            yield name.value
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def tree_of(path):
    """Of a compiled module, only the imports."""
    source = path.read_text()
    if path.suffix != ".py":
        lines = re.findall(r"(?m)^(?:from \S+ )?c?import (?:\([^)]*\)|.*)", source)
        source = "\n".join(lines).replace("cimport", "import")
    return ast.parse(source)


def all_imports():
    for path in (path for pattern in ("*.py", "*.pyx", "*.pxd") for path in PACKAGE.rglob(pattern)):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield from ((path, layer, name.split(".")) for name in imports(tree_of(path)))


def test_imports_point_down():
    wrong = []
    for path, layer, (package, *rest) in all_imports():
        if package != "arrayx":
            continue
        target = rest[0] if rest and rest[0] in RANK else "__init__"
        private = target.startswith("_") and target != "__init__"
        private = private and not ".".join(rest).startswith(FOR_FACADES)
        is_above = RANK[target] > RANK[layer] and (layer, target) != LOADED_ON_FIRST_USE
        if is_above or (layer in PUBLIC_ONLY and private):
            wrong.append(f"{path.relative_to(PACKAGE)} imports {'.'.join(rest)}")
    assert not wrong


def test_one_module_imports_jax():
    importers = {path for path, _, name in all_imports() if name[0] in ("jax", "jaxlib")}
    assert importers == {PACKAGE / "_xla/runtime.py"}


def packages_that_use(*names):
    """The packages with any of these among their attributes, variables or imports."""
    return {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if any(getattr(node, field, None) in names for field in ("attr", "id", "name"))
    }


def test_only_the_back_end_loads_jax():
    assert packages_that_use("load_jax") == {"_xla"}


def test_only_the_core_knows_what_an_array_holds():
    assert packages_that_use("_payload") == {"_core"}


def test_only_the_lowest_layers_own_memory():
    assert packages_that_use("getrefcount", "ALIGNMENT", "byte_bounds") == {"_base", "_host"}
    assert packages_that_use("owndata") == {"_kinds"}  # a name in `Array.flags`


def test_import_and_cpu_work_load_no_heavy_library():
    code = "import sys, arrayx as ax; ax.ones(2, requires_grad=True).sum().backward(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    heavy = {"jax", "scipy", "sklearn", "PIL", "safetensors", "array_api_compat", "arrayx.numpy"}
    assert not heavy & set(done.stdout.split())
