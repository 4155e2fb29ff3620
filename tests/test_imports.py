"""import-linter orders the packages. This looks inside them too."""

import graphlib

import grimp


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
