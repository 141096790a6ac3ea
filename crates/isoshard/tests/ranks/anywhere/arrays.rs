//! Arrays have the bits of one process, and a rank holds and is sent only what it needs.

use isoshard::cluster::{self, rank, ranks};
use isoshard::layout::NamedSharding;
use isoshard::{Array, ErrorKind, Runtime, Tree, linalg};
use isoshard_core::internal;

use crate::model::{Meshes, train};
use crate::support::{dominant, normal, on_ranks, over_ranks, received, sharding};

/// A runtime that streams arrays of a few thousand elements.
fn fine_grained(threads: usize, is_isolated: bool) -> Runtime {
    internal::with_grain(Runtime::builder().threads(threads).isolated(is_isolated), 16)
        .build()
        .unwrap()
}

#[test]
fn products_have_the_bits_of_one_process() {
    let layouts = [
        ("x=4", "x,None", "x,None"),
        ("x=4", "x,None", "None,x"),
        ("x=3", "None,x", "x,None"),
        ("x=2,y=2", "x,y", "x,y"),
        ("x=2,y=3", "x,y", "y,None"),
        ("x=4,y=2", "(x,y),None", "y,x"),
    ];
    let product =
        |lhs, rhs| normal(1, &[150, 333], lhs).matmul(&normal(2, &[333, 130], rhs)).fingerprint();
    let expected = product(None, None).unwrap();
    on_ranks(1..=4, || {
        for runtime in [Runtime::current(), fine_grained(2, false), fine_grained(1, true)] {
            for (mesh, lhs, rhs) in layouts {
                let [a, b] = [lhs, rhs].map(|spec| sharding(mesh, spec));
                let operands = [normal(1, &[150, 333], Some(&a)), normal(2, &[333, 130], Some(&b))];
                let found = runtime.run(|| operands[0].matmul(&operands[1]).fingerprint());
                assert_eq!(found, Ok(expected), "{a} {b}");
            }
        }
    });
}

#[test]
fn cholesky_of_378_in_tiles_of_19_has_the_bits_of_one_process() {
    let expected = linalg::cholesky(&dominant(378, None)).unwrap().fingerprint();
    on_ranks(1..=4, || {
        Runtime::builder().tile(19).build().unwrap().run(|| {
            for (mesh, spec) in [("x=4", "x,None"), ("x=2,y=2", "x,y")] {
                let a = dominant(378, Some(&sharding(mesh, spec)));
                assert_eq!(linalg::cholesky(&a).unwrap().fingerprint(), expected, "{a}");
            }
        });
    });
}

#[test]
fn qr_of_200_in_one_tile_finishes() {
    let factors = |sharding| {
        let (q, r) = linalg::qr(&normal(3, &[200, 200], sharding)).unwrap();
        [q, r].map(|factor| factor.fingerprint().unwrap())
    };
    let (expected, layouts) =
        (factors(None), [sharding("x=2", "x,None"), sharding("x=2", "None,None")]);
    on_ranks([2], || {
        let runtime = Runtime::builder().tile(200).build().unwrap();
        layouts
            .iter()
            .for_each(|layout| assert_eq!(runtime.run(|| factors(Some(layout))), expected));
    });
}

#[test]
fn factorisations_keep_their_bits_while_ranks_give_up_copies() {
    let all = |layout: Option<&NamedSharding>| {
        let (a, b, definite) =
            (normal(1, &[100, 100], layout), normal(2, &[100, 7], layout), dominant(100, layout));
        let ((q, r), (values, vectors)) =
            (linalg::qr(&a).unwrap(), linalg::eigh(&definite).unwrap());
        let (u, s, v) = linalg::svd(&a).unwrap();
        let solved =
            [linalg::cholesky(&definite), linalg::solve(&a, &b), linalg::lstsq(&a, &b, None)];
        (vec![q, r, values, vectors, u, s, v], solved.map(Result::unwrap)).fingerprint().unwrap()
    };
    let expected = all(None);
    on_ranks([3, 4], || {
        // At this grain, copies have no more room than a rank's share.
        let runtime =
            internal::with_grain(Runtime::builder().threads(1).tile(16), 1).build().unwrap();
        let layout =
            if ranks() == 4 { sharding("x=4", "x,None") } else { sharding("x=2,y=3", "x,y") };
        assert_eq!(runtime.run(|| all(Some(&layout))), expected);
    });
}

#[test]
fn a_jitted_function_serves_a_rank_alone_and_among_others() {
    let scaled =
        isoshard::jit(|x: Array| x * (normal(1, &[12], Some(&sharding("x=4", "x"))) * 2.0));
    let call = || scaled.call(normal(0, &[12], None)).fingerprint();
    let expected = cluster::locally(call).unwrap();
    on_ranks(2..=3, || {
        cluster::on_leader(|| call().map(drop)).unwrap();
        assert_eq!(call(), Ok(expected));
    });
}

#[test]
fn training_gives_the_weights_of_one_process() {
    let run = |mesh: &str| {
        let (meshes, mut losses) = (Meshes::new(&mesh.parse().unwrap()).unwrap(), Vec::new());
        let state = train(&meshes, 4, |_, loss| losses.push(loss)).unwrap();
        (state.mlp.fingerprint().unwrap(), losses)
    };
    let expected = cluster::locally(|| run("data=1"));
    on_ranks(2..=3, || {
        for mesh in ["data=3", "fsdp=2,model=2"] {
            assert_eq!(run(mesh), expected, "{mesh}");
        }
    });
}

#[test]
fn a_rank_holds_only_its_shards_and_makes_them_without_messages() {
    on_ranks(2..=4, || {
        let layout = sharding("x=12", "x,None");
        let (arrays, bytes) = received(|| {
            let counted = Array::from_fn(&[24, 10], &layout, |at| at[0] as f32).unwrap();
            let placed = normal(0, &[24, 10], None).device_put(&layout).unwrap();
            [&counted * 2.0, normal(0, &[24, 10], Some(&layout)), counted, placed]
        });
        assert_eq!(bytes, vec![0; ranks()]);
        let own: Vec<_> =
            (rank()..12).step_by(ranks()).map(|device| 2 * device..2 * device + 2).collect();
        for array in &arrays {
            let shards = array.local_shards().unwrap();
            assert_eq!(
                shards.iter().map(|shard| shard.region().ranges()[0].clone()).collect::<Vec<_>>(),
                own
            );
        }
        for array in &arrays[..3] {
            let held: usize = internal::buffers(array).iter().map(|buffer| buffer.resident()).sum();
            assert_eq!(held, 24 * 10 * 4 / ranks());
        }
    });
}

#[test]
fn a_rank_makes_no_more_tasks_when_the_mesh_grows_with_the_ranks() {
    let tasks = |counts| {
        let found = std::sync::Mutex::new(Vec::new());
        on_ranks(counts, || {
            let layout = sharding(&format!("x={}", 8 * ranks()), "x,None");
            let (a, b) =
                (normal(0, &[800 * ranks(), 64], Some(&layout)), normal(1, &[64, 64], None));
            let runtime = Runtime::builder().threads(1).build().unwrap();
            let timeline = runtime.record(|| a.matmul(&b).tanh().sum(1)).1;
            found.lock().unwrap().push(timeline.tasks());
        });
        found.into_inner().unwrap()
    };
    assert!(tasks([2, 3, 4, 16]).iter().all(|&tasks| tasks == 3 * 8));
}

#[test]
fn collectives_move_what_a_ring_would() {
    const LEN: usize = 12 << 10;
    on_ranks(2..=4, || {
        let (ranks, whole) = (ranks(), over_ranks("None"));
        let piece = (4 * LEN / ranks * (ranks - 1)) as u64;
        let terms = normal(0, &[ranks, LEN], Some(&over_ranks("x,None")));
        for runtime in [Runtime::current(), fine_grained(2, false)] {
            let (sum, bytes) =
                runtime.run(|| received(|| terms.sum(0).device_put(&whole).unwrap()));
            assert_eq!(bytes, vec![2 * piece; ranks], "reduce-scatter and all-gather");
            assert_eq!(sum.fingerprint(), normal(0, &[ranks, LEN], None).sum(0).fingerprint());
        }
        let bytes = received(|| terms.device_put(&over_ranks("None,x")).unwrap()).1;
        assert_eq!(bytes, vec![piece; ranks], "all-to-all");

        // Devices that share a rank's memory are sent a block once.
        let split = normal(0, &[LEN], Some(&sharding("x=12", "x")));
        let bytes = received(|| split.device_put(&sharding("x=12", "None")).unwrap()).1;
        assert_eq!(bytes, vec![piece; ranks], "all-gather");
    });
}

#[test]
fn one_term_from_each_rank_gives_the_bits_of_one_process() {
    let values = [-0.0, 0.0, -f32::NAN, 1e16, 1.0, -1e16_f32];
    on_ranks(2..=4, || {
        let all = |layout: Option<&NamedSharding>| {
            let element =
                |at: &[usize]| values[(30 * at[0] + at[2]) / 6_usize.pow(at[1] as u32) % 6];
            let terms = Array::from_fn(&[45, ranks(), 30], layout, element).unwrap();
            [terms.sum(1), terms.max(1), terms.transpose([2, 0, 1]).prod(2), 1.0 / terms.sum(1)]
                .fingerprint()
        };
        for is_isolated in [false, true] {
            assert_eq!(
                fine_grained(2, is_isolated).run(|| all(Some(&over_ranks("None,x")))),
                all(None)
            );
        }
    });
}

#[test]
fn many_small_messages_that_are_ready_together_all_arrive() {
    on_ranks([2], || {
        // Its one thread runs `tanh` only when all the messages that follow it are submitted.
        let runtime = Runtime::builder().threads(1).build().unwrap();
        let (halves, rows) =
            (normal(0, &[2048, 8], Some(&over_ranks("x"))), sharding("x=2048", "x"));
        halves.wait().unwrap();
        let (dealt, bytes) = runtime.run(|| received(|| halves.tanh().device_put(&rows).unwrap()));
        // Each rank sends 512 rows, one to each of as many devices.
        assert_eq!(bytes, [512 * 8 * 4; 2]);
        assert_eq!(dealt.fingerprint(), halves.tanh().fingerprint());
    });
}

#[test]
fn local_shards_are_each_ranks_own_and_assemble_again() {
    on_ranks(1..=4, || {
        for layout in [sharding("x=3,y=2", "x,None"), sharding("x=1", "x,None")] {
            let array = normal(0, &[7, 5], Some(&layout));
            let shards: Vec<_> =
                array.local_shards().unwrap().iter().map(|shard| shard.data() * 2.0).collect();
            // The ranks differ in how often they do this.
            shards
                .iter()
                .for_each(|shard| assert_eq!(shard.to_vec::<f32>().unwrap().len(), shard.len()));
            assert_eq!(
                Array::from_shards(&shards, &layout).unwrap().fingerprint(),
                (&array * 2.0).fingerprint()
            );
        }
        let replicas: Vec<_> = (0..4).map(|device| normal(device / 3, &[5], None)).collect();
        let error = Array::from_shards(&replicas, &sharding("x=4", "None")).unwrap_err();
        assert_eq!(error.to_string(), "from_shards: cpu:0 and cpu:3 both hold [0:5], but differ");
    });
}

#[test]
fn one_rank_alone_can_compute_but_not_reach_the_others() {
    on_ranks([3], || {
        let split = normal(0, &[6], Some(&over_ranks("x")));
        let own = split.device_put(&NamedSharding::unplaced()).unwrap();
        let total = cluster::on_leader(|| {
            assert_eq!((&split + 1.0).wait().unwrap_err().kind(), ErrorKind::Ranks);
            own.device_put(&sharding("x=5", "x"))?.sum(0).item::<f32>()
        });
        assert_eq!(total, split.sum(0).item());
    });
}

#[test]
fn arrays_under_a_budget_have_the_same_bits() {
    let work = |layout: Option<&NamedSharding>| {
        let a = normal(1, &[300, 300], layout);
        [a.matmul(&a.transpose([1, 0])), linalg::cholesky(&dominant(300, layout)).unwrap()]
            .map(|x| x.fingerprint().unwrap())
    };
    let expected = work(None);
    on_ranks(2..=3, || {
        // No message may depend on a rank's threads.
        let runtime = Runtime::builder().threads(1 + 2 * rank()).memory(200 << 10).build().unwrap();
        assert_eq!(runtime.run(|| work(Some(&sharding("x=2,y=3", "x,y")))), expected);
        let used = runtime.memory_use().unwrap();
        assert!(used.peak <= 200 << 10 && used.read > 0, "{used:?}");
    });
}
