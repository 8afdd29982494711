"""Changing the top layer of a graph that Dask has built."""

from collections.abc import Mapping
from typing import Any

from dask.array import Array
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.tokenize import tokenize


def top_layer(x: Array) -> Mapping[Any, Any]:
    return x.dask.layers[x.name]


def with_tasks(x: Array, tasks: Mapping[Any, Any], name: str | None = None) -> Array:
    """Return ``x`` with these as its top layer. Given a new ``name``, their keys must bear it."""
    name = name or x.name
    layers, dependencies = dict(x.dask.layers), dict(x.dask.dependencies)
    del layers[x.name]
    layers[name], dependencies[name] = MaterializedLayer(tasks), dependencies.pop(x.name)
    return Array(HighLevelGraph(layers, dependencies), name, x.chunks, meta=x._meta)


def renamed(x: Array) -> Array:
    """Return ``x`` under a name of our own. Dask leaves the back end out of some, and equal names mean equal chunks."""
    name = f"{x.name.rpartition('-')[0]}-{tokenize(x.name, x._meta)}"
    tasks = {}
    for key, task in top_layer(x).items():
        if key[0] == x.name:
            key = (name, *key[1:])
            task = task.substitute({}, key=key)
        tasks[key] = task
    return with_tasks(x, tasks, name)
