//! Layouts that an advisor chooses. Calibrations come from files, so nothing is timed.

use isoshard::advise::{Advisor, Calibration, Estimate, stand_in};
use isoshard::checkpoint::placeholder;
use isoshard::layout::{self, NamedSharding};
use isoshard::prelude::*;
use isoshard::{Array, DType, ErrorKind, Key, Runtime};
use serde_json::{Value, json};

use crate::support::{Batch, Embed, Hidden};

mesh_axes!(Data, Store, Model);

const CALIBRATION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/calibration.json");

fn advisor(mesh: &str) -> Advisor {
    Advisor::with_calibration(&mesh.parse().unwrap(), Calibration::load(CALIBRATION).unwrap())
}

/// The saved calibration, with the seconds of each unit changed.
fn edited(change: impl Fn(&str, f64) -> f64) -> Calibration {
    let mut file: Value = serde_json::from_slice(&std::fs::read(CALIBRATION).unwrap()).unwrap();
    for (unit, seconds) in file["seconds"].as_object_mut().unwrap() {
        *seconds = json!(change(unit, seconds.as_f64().unwrap()));
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("it"), file.to_string()).unwrap();
    Calibration::load(folder.path().join("it")).unwrap()
}

/// A calibration in which `unit` takes a second, and nothing else takes any time.
fn counting(unit: &str) -> Calibration {
    edited(|other, _| f64::from(other == unit))
}

/// For four devices with a network between them. Within one machine, copies are so cheap that sharding
/// the weights fully pays even without a budget, since it shares out their update.
fn over_a_slow_link() -> Advisor {
    let slow = edited(|unit, seconds| if unit == "copied_byte" { 20.0 * seconds } else { seconds });
    Advisor::with_calibration(&"x=4".parse().unwrap(), slow).most_layouts(150)
}

fn isolated<R>(threads: usize, test: impl FnOnce(&Runtime) -> R) -> R {
    let runtime = Runtime::builder().threads(threads).isolated(true).build().unwrap();
    runtime.run(|| test(&runtime))
}

/// The weights of blocks that go up to the hidden units and down again, and a batch.
type Mlp = (Vec<Array>, Array);

fn mlp(
    blocks: usize,
    [batch, embed, hidden]: [usize; 3],
    mut make: impl FnMut(&[usize]) -> Array,
) -> Mlp {
    let shapes = [[embed, hidden], [hidden, embed]].repeat(blocks);
    (shapes.iter().map(|shape| make(shape)).collect(), make(&[batch, embed]))
}

fn described(shape: &[usize]) -> Array {
    stand_in(shape, DType::F32).unwrap()
}

fn step((weights, x): &Mlp) -> Vec<Array> {
    let gradients = grad(weights, |weights| {
        let block = |x: Array, pair: &[Array]| x.matmul(&pair[0]).relu().matmul(&pair[1]);
        weights.chunks(2).fold(x.clone(), block).square().mean(..)
    });
    let update = |(w, g): (&Array, Array)| (w - g * 0.1).device_put(w.sharding()).unwrap();
    weights.iter().zip(gradients).map(update).collect()
}

/// The specs of the best layout of three blocks, with the batch's last.
fn best(advisor: &Advisor, sizes: [usize; 3]) -> (Vec<String>, Estimate) {
    let ranking = isolated(2, |_| advisor.shardings(&mlp(3, sizes, described), step).unwrap());
    assert!(!ranking.is_exhaustive());
    let specs = ranking.best().layout.as_slice().iter().map(|it| it.spec().to_string());
    (specs.collect(), ranking.best().estimate)
}

const WHOLE: &str = "P(None, None)";
const ROWS: &str = "P('x', None)";
const COLUMNS: &str = "P(None, 'x')";

#[test]
fn a_large_batch_is_data_parallel() {
    let (specs, _) = best(&over_a_slow_link(), [65_536, 256, 1024]);
    // The first weight is read once, so gathering it costs what gathering its gradient would.
    assert_eq!(specs[1..], [WHOLE, WHOLE, WHOLE, WHOLE, WHOLE, ROWS]);
}

#[test]
fn large_weights_are_split_as_in_megatron() {
    let (specs, _) = best(&advisor("x=4").most_layouts(150), [64, 1024, 8192]);
    assert_eq!(specs[..6], [COLUMNS, ROWS].repeat(3));
}

#[test]
fn a_tight_budget_shards_a_large_batch_fully() {
    let sizes = [16_384, 1024, 1024];
    let whole = |specs: &[String]| specs.iter().filter(|spec| *spec == WHOLE).count();
    let (specs, free) = best(&over_a_slow_link(), sizes);
    assert!(whole(&specs) >= 5, "{specs:?}");

    let rows = NamedSharding::parse(&"x=4".parse().unwrap(), ROWS).unwrap();
    let by_hand = mlp(3, sizes, |shape| described(shape).device_put(&rows).unwrap());
    let budget = explain(&by_hand, step).unwrap().peak_memory();
    let (specs, tight) = best(&over_a_slow_link().memory(budget), sizes);
    // The weight that is gathered at the peak may as well be whole.
    assert!(specs[6] == ROWS && whole(&specs) <= 1, "{specs:?}");
    assert!(
        tight.peak_memory <= budget && budget < free.peak_memory && tight.seconds > free.seconds
    );
}

#[test]
fn advice_keeps_the_bits_and_the_budget() {
    let mut keys = Key::new(0).split(5).into_iter();
    let normal =
        |shape: &[usize]| Array::normal(keys.next().unwrap(), shape, DType::F32, None).unwrap();
    let arguments = mlp(2, [10, 70, 130], normal);
    let expected = step(&arguments).ravel().fingerprint().unwrap();
    let whole = 4 * (2 * arguments.0.ravel().len() + arguments.1.len()) as u64;

    isolated(2, |runtime| {
        let advisor = advisor("x=2,y=3").most_layouts(40);
        let error = advisor.clone().memory(1).shardings(&arguments, step).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        let error = error.to_string();
        let least: u64 = error.split(['(', ' ']).rev().nth(1).unwrap().parse().unwrap();
        assert!(least < whole / 3, "{error}");
        for budget in [least, whole / 2] {
            let ranking = advisor.clone().memory(budget).shardings(&arguments, step).unwrap();
            assert!(
                ranking.over_budget() > 0 && ranking.over_budget() + ranking.choices().len() <= 40
            );
            for choice in [ranking.best(), ranking.choices().last().unwrap()] {
                let placed = choice.layout.apply(&arguments).unwrap();
                let before = runtime.bytes_copied();
                let results = jit(step).call(&placed);
                assert_eq!(runtime.bytes_copied() - before, choice.estimate.bytes_moved);
                assert_eq!(results.ravel().fingerprint().unwrap(), expected);

                let mut held = [0; 6];
                for (_, array) in (placed, results).leaves() {
                    for (bytes, shard) in held.iter_mut().zip(array.local_shards().unwrap()) {
                        *bytes += 4 * shard.data().len() as u64;
                    }
                }
                let peak = choice.estimate.peak_memory;
                assert!(held.iter().all(|&bytes| bytes <= peak) && peak <= budget, "{held:?}");
            }
        }
    });
}

#[test]
fn tensors_and_keys_stay_where_they_are() {
    let arguments = (described(&[4096, 64]), Tensor::ones(Embed.of(64)), Key::new(0));
    let ranking = advisor("x=2")
        .shardings(&arguments, |(x, scale, key)| (x * scale.as_array()).dropout(key, 0.5))
        .unwrap();
    assert_eq!((ranking.choices().len(), ranking.is_exhaustive()), (3, true));
    let layout = &ranking.best().layout;
    let (x, scale, key) = layout.apply(&arguments).unwrap();
    assert_eq!(x.sharding().mesh().devices().len(), 2);
    assert!(scale.as_array().sharding().is_unplaced() && key.to_array().sharding().is_unplaced());
    assert!(layout.apply(&x).unwrap_err().to_string().contains("for 3 leaves, not 1"));
}

/// The forecast restates how plans become tasks, and this holds it to that.
#[test]
fn the_tasks_that_are_forecast_are_those_that_run() {
    let tasks = counting("task");
    for (mesh, [rows, terms, columns]) in [
        ("x=2,y=2", [64, 256, 96]),
        ("x=3", [8, 50_000, 8]),
        ("x=2", [1024, 130, 1024]),
        ("x=2", [4, 2048, 512]),
    ] {
        let operands =
            [[rows, terms], [terms, columns]].map(|it| Array::ones(&it, DType::F32, None).unwrap());
        let product = |[a, b]: &[Array; 2]| a.matmul(b);
        isolated(2, |runtime| {
            let advisor = Advisor::with_calibration(&mesh.parse().unwrap(), tasks.clone());
            for choice in advisor.shardings(&operands, product).unwrap().choices() {
                let placed = choice.layout.apply(&operands).unwrap();
                let (_, timeline) = runtime.record(|| product(&placed).wait().unwrap());
                // Each device may compute its own piece of a gathered result in place, and so save a copy.
                let (forecast, made) = (choice.estimate.seconds as usize, timeline.tasks());
                let spare = placed[0].sharding().mesh().devices().len();
                let spare = if choice.estimate.bytes_moved == 0 { 0 } else { spare };
                assert!(
                    (made..=made + spare).contains(&forecast),
                    "{} on {mesh}: {forecast}, {made}",
                    choice.layout
                );
            }
        });
    }
}

#[test]
fn replicas_and_idle_threads_cost_time() {
    let (multiply_adds, mesh): (_, layout::Mesh) =
        (counting("multiply_add"), "x=4".parse().unwrap());
    let seconds = |threads, spec: &str| {
        let sharding = NamedSharding::parse(&mesh, spec).unwrap();
        let a = described(&[24, 64]).device_put(&sharding).unwrap();
        let explanation = explain((&a, described(&[64, 32])), |(a, b)| a.matmul(&b)).unwrap();
        isolated(threads, |_| multiply_adds.estimate(&explanation).seconds / (24.0 * 64.0 * 32.0))
    };
    assert_eq!([seconds(1, "x"), seconds(1, "None")], [1.0, 4.0]);
    // Four tasks take three threads two turns.
    assert_eq!([seconds(2, "None"), seconds(3, "None"), seconds(4, "None")], [2.0, 2.0, 1.0]);
}

type Weights = (
    Tensor<(Sharded<Embed, Store>, Sharded<Hidden, Model>)>,
    Tensor<(Sharded<Hidden, Model>, Sharded<Embed, Store>)>,
);
type Examples = Tensor<(Sharded<Batch, (Data, Store)>, Embed)>;
type Typed = Mesh<(Data, Store, Model)>;

fn typed_mlp(key: &Key, mesh: &Typed, [batch, embed, hidden]: [usize; 3]) -> (Weights, Examples) {
    let (stored, hidden) = (Embed.over(Store).of(embed), Hidden.over(Model).of(hidden));
    let up = Tensor::normal(key.fold_in(0), mesh.layout((stored, hidden)));
    let down = Tensor::normal(key.fold_in(1), mesh.layout((hidden, stored)));
    let examples = mesh.layout((Batch.over((Data, Store)).of(batch), Embed.of(embed)));
    ((up, down), Tensor::normal(key.fold_in(2), examples))
}

fn typed_step((weights, x): &(Weights, Examples)) -> Weights {
    let gradients = grad(weights, |weights| {
        let (up, down) = weights.unshard(Embed);
        x.dot(&up, Embed).relu().dot(&down, Hidden).square().mean((Batch, Embed))
    });
    weights.zip_map(&gradients, |weight, gradient| weight - gradient * 0.1)
}

fn best_binding(advisor: &Advisor, sizes: [usize; 3]) -> (Typed, Estimate) {
    let key = placeholder(&Key::new(0));
    let explained = |mesh: &Typed| explain(&typed_mlp(&key, mesh, sizes), typed_step);
    let ranking = isolated(2, |_| advisor.bindings(explained).unwrap());
    // Two alike axes, each bound to one of three or to none.
    assert_eq!(ranking.choices().len() + ranking.over_budget(), 10);
    (ranking.best().layout.clone(), ranking.best().estimate)
}

#[test]
fn logical_axes_are_bound_to_suit_the_sizes_and_the_budget() {
    let advisor = advisor("a=2,b=2,one=1");
    let sizes = |mesh: &Typed| [mesh.size(Data), mesh.size(Store), mesh.size(Model)];
    // The weights take 2 TiB, and are never made.
    assert_eq!(sizes(&best_binding(&advisor, [64, 1 << 18, 1 << 20]).0), [1, 1, 4]);
    let (mesh, free) = best_binding(&advisor, [1 << 16, 1024, 1024]);
    assert_eq!((sizes(&mesh), mesh.binding(Data)), ([4, 1, 1], &["a", "b"].map(String::from)[..]));
    let (mesh, _) =
        best_binding(&advisor.clone().memory(free.peak_memory - 1), [1 << 16, 1024, 1024]);
    assert!(mesh.size(Store) > 1 && mesh.size(Model) == 1, "{mesh}");

    let (small, one) = ([10, 70, 130], Mesh::new((Data.of(1), Store.of(1), Model.of(1))).unwrap());
    let bits =
        |mesh| typed_step(&typed_mlp(&Key::new(0), mesh, small)).ravel().fingerprint().unwrap();
    assert_eq!(isolated(2, |_| bits(&mesh)), bits(&one));

    let error = advisor.most_layouts(9).bindings(|_: &Typed| unreachable!()).unwrap_err();
    assert!(error.to_string().contains("more than 9 ways"), "{error}");
}
