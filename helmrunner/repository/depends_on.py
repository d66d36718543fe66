"""Finds what is wrong with the `dependsOn` of a cluster's Kustomizations."""

import graphlib
from collections.abc import Iterator

from helmrunner.api.kustomization import KUSTOMIZATION
from helmrunner.api.resources import Key, ObjectRef
from helmrunner.repository.objects import Objects
from helmrunner.repository.references import References


def missing(references: References) -> Iterator[str]:
    for key, others in _graph(references.objects).items():
        for other in others:
            if not references.find(ObjectRef(KUSTOMIZATION.kind, other)):
                subject = _subject(references.objects, key)
                yield f"{subject} depends on '{other}', which is not among the files"


def cycles(objects: Objects) -> Iterator[str]:
    graph = _graph(objects)
    while True:
        try:
            return graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        chain = " -> ".join(map(str, cycle))
        yield f"{_subject(objects, cycle[0])}: dependsOn makes a cycle: {chain}"
        graph = {key: others for key, others in graph.items() if key not in cycle}


def _graph(objects: Objects) -> dict[Key, list[Key]]:
    return {key: each.dependencies for key, each in objects.kustomizations.items()}


def _subject(objects: Objects, key: Key) -> str:
    place = objects.by_ref[ObjectRef(KUSTOMIZATION.kind, key)].applied.place
    return f"{place}: Kustomization '{key}'"
