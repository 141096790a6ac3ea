//! The tree in `tests/data/released`, which every release must load, and the code that saved it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use isoshard::checkpoint::{self, Checkpoint};
use isoshard::layout::NamedSharding;
use isoshard::optim::{Optimizer, Rule};
use isoshard::{Array, Axis, Key, Tensor, Tree, bf16};
use serde_json::Value;

#[derive(Tree)]
struct Run {
    model: Model,
    optimizer: Optimizer<Model>,
    key: Key,
    mask: Tensor<(Row, Column), bool>,
    step: u64,
    constants: Constants,
}

isoshard::axes!(Row, Column);

#[derive(Clone, Tree)]
struct Model {
    weight: Array,
    gains: BTreeMap<String, Array>,
}

/// One of each kind that is stored in its own way.
#[derive(Default, Tree)]
struct Constants {
    offset: i8,
    tokens: u128,
    loss: f32,
    best: f64,
    is_warm: bool,
    stage: char,
    name: String,
}

/// A run before its first step, with the weight split as `spec` says.
fn start(mesh: &str, spec: &str) -> Run {
    let sharding = NamedSharding::parse(&mesh.parse().unwrap(), spec).unwrap();
    let replicated = NamedSharding::replicated(sharding.mesh());
    let weight = Array::from_slice(&[3, 2], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &sharding);
    let gain = Array::from_slice(&[2], &[2.0, -4.0].map(bf16::from_f32), &replicated);
    let model = Model { weight: weight.unwrap(), gains: [("a b".into(), gain.unwrap())].into() };
    let rule = Rule::adam(0.5, 0.75, 0.0);
    let optimizer = Optimizer::new(&model, 0.5, rule);
    let mask = Tensor::from_fn((Row.of(2), Column.of(2)), |[row, column]| column <= row);
    Run { model, optimizer, key: Key::new(0), mask, step: 0, constants: Constants::default() }
}

/// The sample: one step, whose gradient is the model itself. All its arithmetic is exact.
fn generate(path: &Path) {
    let Run { mut model, mut optimizer, mask, .. } = start("x=2,y=2", "x,None");
    let gradient = model.clone();
    optimizer.update(&mut model, &gradient);
    let constants = Constants {
        offset: -3,
        tokens: 1 << 100,
        loss: 0.1,
        best: f64::INFINITY,
        is_warm: true,
        stage: 'β',
        name: "first \"run\"".into(),
    };
    let key = Key::new(0x0123_4567_89ab_cdef);
    checkpoint::save(path, &Run { model, optimizer, key, mask, step: 1, constants }).unwrap();
}

fn check(path: &Path) {
    let opened = Checkpoint::open(path).unwrap();
    assert_eq!((opened.ranks(), opened.tensor_parallel(), opened.notes()), (4, 1, &[][..]));
    assert_eq!(opened.verify_data().unwrap().bytes_unchecked, 0);
    let tensors =
        opened.tensors().map(|it| format!("{} {}{:?}", it.name(), it.dtype(), it.shape()));
    let expected = [
        "model.weight float32[3, 2]",
        "model.gains.a b bfloat16[2]",
        "optimizer.rate float64[]",
        "optimizer.steps uint64[]",
        "optimizer.moments.0.weight float32[3, 2]",
        "optimizer.moments.0.gains.a b bfloat16[2]",
        "optimizer.moments.1.weight float32[3, 2]",
        "optimizer.moments.1.gains.a b bfloat16[2]",
        "key uint64[]",
        "mask bool[2, 2]",
    ];
    assert_eq!(Vec::from_iter(tensors), expected);
    let weights = opened.tensors().filter(|it| *it.role() == checkpoint::Role::Weight);
    assert!(weights.map(|it| it.name()).eq(["model.weight", "model.gains.a b", "mask"]));
    assert!(opened.loader().tensor::<_, bool>("mask", (Column.of(2), Row.of(2))).is_err());

    let like = checkpoint::placeholder(&start("z=3", "None,z"));
    let Run { model, optimizer, key, mask, step, constants } =
        checkpoint::load(path, &like).unwrap();
    let values = |model: &Model| {
        let gains = model.gains["a b"].to_vec::<bf16>().unwrap().into_iter().map(f32::from);
        Vec::from_iter(model.weight.to_vec::<f32>().unwrap().into_iter().chain(gains))
    };
    assert_eq!(values(&model), [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 1.5, -3.5]);
    assert_eq!(values(&optimizer.moments()[0]), [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1.0, -2.0]);
    assert_eq!(values(&optimizer.moments()[1]), [0.25, 1.0, 2.25, 4.0, 6.25, 9.0, 1.0, 4.0]);
    assert_eq!((optimizer.rate.item().unwrap(), optimizer.steps.item().unwrap()), (0.5, 1));
    assert_eq!((key.words().unwrap(), step), ([0x0123_4567, 0x89ab_cdef], 1));
    assert_eq!(mask.to_vec().unwrap(), [true, false, true, true]);
    let Constants { offset, tokens, loss, best, is_warm, stage, name } = constants;
    assert_eq!((offset, tokens), (-3, 1_267_650_600_228_229_401_496_703_205_376));
    assert_eq!((loss, best, is_warm), (0.1, f64::INFINITY, true));
    assert_eq!((stage, &*name), ('β', r#"first "run""#));
}

#[test]
fn the_released_tree_is_loaded_onto_another_mesh() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/data/released/v1/tree");
    let manifest: Value =
        serde_json::from_slice(&fs::read(path.join("isoshard.json")).unwrap()).unwrap();
    // This checksum covers all the others.
    assert_eq!(manifest["crc32"], "f6d2c08b", "a released sample is never written again");
    check(&path);
}

#[test]
fn the_generator_still_makes_that_tree() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released/tree");
    generate(&path);
    check(&path);
}
