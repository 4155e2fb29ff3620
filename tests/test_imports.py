"""import-linter orders the packages. This looks inside them too."""

import ast
import graphlib
import importlib
import inspect
import pydoc
import subprocess
import sys

import grimp
import pytest


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("tallyformer", cache_dir=None)
    modules = graph.modules - {"tallyformer"}  # which names all, and imports most only when used
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(modules)


def test_every_public_name_exists_and_results_have_exported_types():
    import tallyformer

    public = {name: getattr(tallyformer, name) for name in tallyformer.__all__}
    data = tallyformer.sample("regex:a*b", count=40, length=(1, 6))
    found = tallyformer.express("regex:a*b")
    assert type(data) is public["Dataset"] and type(found) is public["Expression"]
    assert str(found) == repr(found) and found.text.strip() in str(found)


def test_type_checkers_see_just_the_public_names_and_where_they_are():
    import tallyformer

    tree = ast.parse(inspect.getsource(tallyformer))
    [typed] = (node.body for node in tree.body if isinstance(node, ast.If))
    homes = {alias.asname: line.module for line in typed for alias in line.names}
    assert sorted(homes) == tallyformer.__all__
    for name, home in homes.items():
        assert getattr(tallyformer, name) is getattr(importlib.import_module(home), name)


def test_the_examples_come_with_the_package():
    code = "import tallyformer; tallyformer.examples.text('dyck1')"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("package", "name"),
    [("firstorder", "exists"), ("arithmetic", "word_sum"), ("compiler.textbook", "simulate")],
)
def test_a_library_shows_its_names_and_no_modules(package, name):
    module = importlib.import_module(f"tallyformer.{package}")
    assert f"{name}(" in pydoc.plain(pydoc.render_doc(module))
    assert not any(inspect.ismodule(getattr(module, each)) for each in module.__all__)
