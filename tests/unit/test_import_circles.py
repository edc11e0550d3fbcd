from graphlib import TopologicalSorter

import grimp


def test_no_file_of_the_package_is_in_an_import_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("toolstash", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    # Raises CycleError, which names the circle.
    ordered = list(TopologicalSorter(imports).static_order())

    assert ordered.index("toolstash.definitions.models") < ordered.index("toolstash.api.gateway")
