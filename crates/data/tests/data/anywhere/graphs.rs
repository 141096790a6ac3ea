//! Graphs, against NetworkX and against the definition of a sparse product.

use isoshard::{Array, DType, ErrorKind, Key};
use isoshard_data::arrow::util::display::array_value_to_string;
use isoshard_data::{Direction, Edges, Gather, Graph, PageRank};
use rand::Rng;
use serde_json::Value;

use crate::support::*;

#[test]
fn networkx_gives_the_same_answers() {
    let cases: Value =
        serde_json::from_str(include_str!("../../../../../tests/data/graphs.json")).unwrap();
    anywhere(|| {
        let (folder, split) = (Folder::new(), sharding("x=3", "x"));
        for case in cases["graphs"].as_array().unwrap() {
            let list = |key: &str| case[key].as_array().unwrap().iter();
            let lines: Vec<_> = list("lines").map(|line| line.as_str().unwrap()).collect();
            let direction =
                if case["directed"] == true { Direction::Directed } else { Direction::Undirected };
            let (name, graph) = (
                &case["name"],
                Graph::read(folder.write("edges", lines.join("\n")), direction).unwrap(),
            );

            let ids = graph.vertices().to_batch().unwrap();
            let ids = (0..graph.vertex_count())
                .map(|row| array_value_to_string(&ids["id"], row).unwrap());
            assert!(
                ids.eq(list("ids").map(|id| id.as_str().unwrap()))
                    && case["edges"] == graph.edge_count(),
                "{name}"
            );
            let ranks = graph
                .pagerank(&PageRank::new().until(1e-11, 500), None)
                .unwrap()
                .to_vec::<f64>()
                .unwrap();
            assert!(
                ranks
                    .iter()
                    .zip(list("pagerank"))
                    .all(|(ours, theirs)| (ours - theirs.as_f64().unwrap()).abs() < 1e-10),
                "{name}"
            );

            let integers = |key| list(key).map(|value| value.as_i64().unwrap()).collect::<Vec<_>>();
            let source = graph.vertex(case["source"].as_str().unwrap()).unwrap();
            assert_eq!(
                graph.breadth_first(&[source], &split).unwrap().to_vec(),
                Ok(integers("distances")),
                "{name}"
            );
            assert_eq!(
                graph.components(&split).unwrap().to_vec(),
                Ok(integers("components")),
                "{name}"
            );
        }
    });
}

/// Edges among 1000 vertices, some of which have hundreds. Many are repeated.
fn hubs() -> Vec<(i64, i64, f64)> {
    let mut rng = rng(5);
    let edge = |_| {
        let reach = if rng.random_bool(0.2) { 4 } else { 990 };
        (
            rng.random_range(0..reach * 50).min(999) % 1000,
            rng.random_range(0..reach),
            wild(&mut rng).abs(),
        )
    };
    (0..6000).map(edge).collect()
}

fn graph_of(edges: &[(i64, i64, f64)], partitions: usize, how: Edges) -> Graph {
    let columns = [
        ("s", ints(edges.iter().map(|it| it.0))),
        ("t", ints(edges.iter().map(|it| it.1))),
        ("w", floats(edges.iter().map(|it| it.2))),
    ];
    Graph::from_edges(
        &table(columns).repartition(partitions).unwrap(),
        &how.vertices(&table([("id", ints(0..1000))]), "id"),
    )
    .unwrap()
}

#[test]
fn a_row_is_a_dot_over_its_entries_in_order() {
    let mut rng = rng(6);
    let (edges, x): (_, Vec<_>) = (hubs(), (0..3000).map(|_| wild(&mut rng)).collect());
    for (direction, has_weights) in
        [(Direction::Directed, true), (Direction::Undirected, true), (Direction::Directed, false)]
    {
        let mut rows = vec![Vec::new(); 1000];
        for &(source, target, weight) in &edges {
            rows[target as usize].push((source as usize, if has_weights { weight } else { 1.0 }));
            if direction == Direction::Undirected && source != target {
                rows[source as usize].push((target as usize, weight));
            }
        }
        rows.iter_mut().for_each(|row| row.sort_by_key(|(source, _)| *source));
        let expected = |gather, column: usize, row: &Vec<(usize, f64)>| {
            let leaf = |leaf: &[(usize, f64)]| {
                leaf.iter()
                    .fold(0.0, |sum, &(source, weight)| weight.mul_add(x[3 * source + column], sum))
            };
            let (sum, values) = (
                tree_sum(row.chunks(64).map(leaf).collect()),
                row.iter().map(|(source, _)| x[3 * source + column]),
            );
            match gather {
                Gather::Sum => sum,
                Gather::Mean => sum / row.len().max(1) as f64,
                Gather::Min => values.fold(f64::INFINITY, f64::min),
                _ => values.fold(f64::NEG_INFINITY, f64::max),
            }
        };
        anywhere(|| {
            let how = Edges::new("s", "t").direction(direction);
            let graph = graph_of(&edges, 5, if has_weights { how.weight("w") } else { how });
            let matrix = Array::from_slice(&[1000, 3], &x, &sharding("x=3,y=2", "x,y")).unwrap();
            let vector = matrix.subscript((.., 1)).device_put(&sharding("x=3,y=2", "y")).unwrap();
            for gather in [Gather::Sum, Gather::Mean, Gather::Min, Gather::Max] {
                for (x, columns) in [(&matrix, 0..3), (&vector, 1..2)] {
                    let found = graph.aggregate(x, gather).unwrap();
                    let all = rows
                        .iter()
                        .flat_map(|row| columns.clone().map(move |column| (column, row)));
                    assert!(
                        found
                            .to_vec::<f64>()
                            .unwrap()
                            .into_iter()
                            .eq(all.map(|(column, row)| expected(gather, column, row))),
                        "{gather:?}"
                    );
                    assert_eq!((found.sharding(), found.shape()), (x.sharding(), x.shape()));
                }
            }
        });
    }
}

#[test]
fn results_have_one_fingerprint() {
    let edges = hubs();
    let results = |partitions, sharding: Option<&_>| {
        let graph = graph_of(&edges, partitions, Edges::new("s", "t").weight("w"));
        // Under the budget, these go in strips.
        let x = Array::normal(Key::new(0), &[1000, 40], DType::F32, sharding).unwrap();
        let (settings, reversed) = (PageRank::new().iterations(5), graph.reversed().unwrap());
        let results = [
            graph.pagerank(&settings, sharding),
            reversed.pagerank(&settings, sharding),
            reversed.aggregate(&x, Gather::Sum),
            graph.breadth_first(&[7, 900], sharding),
            graph.components(sharding),
        ];
        results.map(|result| result.unwrap().fingerprint().unwrap())
    };
    let expected = isoshard::cluster::locally(|| results(1, None));
    anywhere(|| assert_eq!(results(11, Some(&sharding("x=4", "x"))), expected));
}

#[test]
fn a_reversed_graph_has_its_edges_turned() {
    anywhere(|| {
        let edges = [(0, 1, 2.0), (1, 2, 3.0), (0, 1, 5.0)];
        let [reversed, turned] = [
            graph_of(&edges, 2, Edges::new("s", "t").weight("w")).reversed().unwrap(),
            graph_of(&edges, 2, Edges::new("t", "s").weight("w")),
        ];
        let ranks = |graph: &Graph| {
            graph.pagerank(&PageRank::new().iterations(3), None).unwrap().to_vec::<f64>().unwrap()
        };
        assert_eq!(ranks(&reversed), ranks(&turned));
        assert_eq!(
            reversed.breadth_first(&[2], None).unwrap().to_vec::<i64>().unwrap()[..4],
            [2, 1, 0, -1]
        );
    });
}

#[test]
fn a_long_path_is_one_component_however_it_is_numbered() {
    let stops: Vec<i64> = (0..1000).map(|n| n * 387 % 1000).collect();
    let edges: Vec<_> =
        stops.windows(2).zip(0..).map(|(pair, n)| (pair[n % 2], pair[1 - n % 2], 1.0)).collect();
    anywhere(|| {
        assert_eq!(
            graph_of(&edges, 3, Edges::new("s", "t")).components(None).unwrap().to_vec(),
            Ok(vec![0_i64; 1000])
        )
    });
}

#[test]
fn what_has_no_answer_is_refused() {
    anywhere(|| {
        let graph = graph_of(&[(3, 1, -1.0), (3, 2, 2.0)], 1, Edges::new("s", "t").weight("w"));
        assert_refused(
            graph.pagerank(&PageRank::new(), None),
            ErrorKind::NotFinite,
            "vertex number 3",
        );
        assert_refused(
            graph.pagerank(&PageRank::new().damping(1.5), None),
            ErrorKind::Argument,
            "not 1.5",
        );
        assert_refused(graph.vertex(1000), ErrorKind::Index, r#"no vertex "1000""#);
        assert_refused(
            graph.breadth_first(&[1000], None),
            ErrorKind::Index,
            "no vertex number 1000",
        );
        assert_refused(
            graph.aggregate(&Array::zeros(&[9], DType::F32, None).unwrap(), Gather::Sum),
            ErrorKind::Shape,
            "a row for each vertex",
        );
        let folder = Folder::new();
        let dirty = Graph::read(folder.write("edges", "1 2 3\n2 3 much\n"), Direction::Directed);
        assert_refused(dirty, ErrorKind::Format, r#"line 2: "much""#);
        let slow = graph_of(&[(0, 1, 1.0)], 1, Edges::new("s", "t"));
        assert_refused(
            slow.pagerank(&PageRank::new().until(1e-30, 2), None),
            ErrorKind::NotConverged,
            "after 2 iterations",
        );

        let edges = table([
            ("s", ints([1, 2])),
            ("t", texts(["a", "b"])),
            ("w", floats([Some(1.0), None])),
        ]);
        assert_refused(
            Graph::from_edges(&edges, &Edges::new("s", "t")),
            ErrorKind::DType,
            "other ids are Int64",
        );
        assert_refused(
            Graph::from_edges(&edges, &Edges::new("s", "w")),
            ErrorKind::DType,
            "ids are integers or text",
        );
        assert_refused(
            Graph::from_edges(&edges, &Edges::new("s", "s").weight("w")),
            ErrorKind::Argument,
            r#"row 1 has no "w""#,
        );
        let empty = Graph::from_edges(&edges.slice(0..0), &Edges::new("s", "s")).unwrap();
        assert_eq!(
            [
                empty.pagerank(&PageRank::new(), None),
                empty.components(None),
                empty.breadth_first(&[], None)
            ]
            .map(|it| it.unwrap().len()),
            [0; 3]
        );
    });
}
