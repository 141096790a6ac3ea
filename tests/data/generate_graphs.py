"""Write graphs.json: small graphs as edge lists, with NetworkX's answers."""

import json
from pathlib import Path
from typing import Any

import networkx as nx


def awkward() -> Any:
    """Sparse ids, self-loops, repeated edges, an edge of no weight, and dead ends."""
    graph = nx.MultiDiGraph()
    far = 2**40
    graph.add_weighted_edges_from(
        [(5, 5, 2), (5, -3, 1), (5, -3, 0.5), (-3, far, 1), (far, 5, 3), (far, 70, 1)]
        + [(81, 80, 0), (82, 80, 4), (99, 99, 1)]
    )
    graph.add_nodes_from([0, 1000])
    return graph


def case(name: str, graph: Any) -> dict[str, Any]:
    ids = sorted(graph)
    is_weighted = nx.is_weighted(graph)
    lines = list(nx.generate_edgelist(graph, "\t", ["weight"] if is_weighted else False))
    source = next(iter(graph))
    ranks = nx.pagerank(graph, tol=1e-15, max_iter=10_000)
    distances = nx.single_source_shortest_path_length(graph, source)
    components = sorted(nx.connected_components(graph.to_undirected()), key=min)
    component_of = {id: number for number, members in enumerate(components) for id in members}
    return {
        "name": name,
        "directed": graph.is_directed(),
        "lines": lines + [str(id) for id in nx.isolates(graph)],
        "edges": graph.number_of_edges(),
        "ids": [str(id) for id in ids],
        "pagerank": [ranks[id] for id in ids],
        "source": str(source),
        "distances": [distances.get(id, -1) for id in ids],
        "components": [component_of[id] for id in ids],
    }


def main() -> None:
    graphs = {
        "karate club": nx.karate_club_graph(),
        "Florentine families": nx.florentine_families_graph(),
        "Southern women": nx.davis_southern_women_graph(),
        "Les Miserables": nx.les_miserables_graph(),
        "Krackhardt's kite": nx.krackhardt_kite_graph(),
        "awkward": awkward(),
        "awkward, undirected": nx.MultiGraph(awkward()),
    }
    cases = ",\n".join(json.dumps(case(name, graph)) for name, graph in graphs.items())
    text = f'{{"networkx": "{nx.__version__}", "graphs": [\n{cases}\n]}}\n'
    Path(__file__).with_name("graphs.json").write_text(text)


if __name__ == "__main__":
    main()
