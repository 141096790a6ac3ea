//! Training on many meshes, with the model and the options of the `train` example.

use isoshard::nn::Linear;
use isoshard::optim::Optimizer;
use isoshard::prelude::*;
use isoshard::{Key, Runtime};

use crate::compare::{bits, layouts};
use crate::model::{MESH_AXES, Meshes, State, Teacher, step, train};
use crate::options::{Options, USAGE};
use crate::support::*;

fn meshes(text: &str) -> Meshes {
    Meshes::new(&text.parse().unwrap()).unwrap()
}

#[test]
fn two_hundred_steps_of_adam_give_the_same_weights_on_every_mesh() {
    let run = |mesh: &str| {
        let mut losses = Vec::new();
        let state = train(&meshes(mesh), 200, |_, loss| losses.push(loss)).unwrap();
        (state.mlp.ravel().fingerprint().unwrap(), losses)
    };
    let (fingerprint, losses) = run("data=1");
    assert!(losses[0] > 2.0 && losses[190..].iter().all(|&loss| loss < 1.0), "{losses:?}");
    assert_eq!(fingerprint.to_string(), "68289d71eedd4ccecf818e8537afb1ec");
    for mesh in ["data=2", "data=3", "data=4", "model=2", "data=2,model=2", "fsdp=4"] {
        assert_eq!(run(mesh), (fingerprint, losses.clone()), "{mesh}");
    }
}

#[test]
fn isolated_devices_hold_their_share_and_eager_steps_have_the_same_bits() {
    let expected = bits(&train(&meshes("data=1"), 2, |_, _| ()).unwrap());
    Runtime::builder().threads(2).isolated(true).build().unwrap().run(|| {
        let meshes = meshes("data=2,fsdp=3,model=2");
        let jitted = train(&meshes, 2, |_, _| ()).unwrap();
        let mut eager = State::new(&Key::new(1), &meshes);
        let start = layouts(&eager);
        for number in 1..=2 {
            let examples =
                Teacher::new(&Key::new(0)).examples(&Key::new(2).fold_in(number), &meshes);
            eager = step(eager, &examples).0;
        }
        assert_eq!([bits(&jitted), bits(&eager)], [expected.clone(), expected]);
        assert_eq!([layouts(&jitted), layouts(&eager)], [start.clone(), start]);
        for tree in jitted.optimizer.moments().iter().chain([&jitted.mlp]) {
            let (path, weight) = &tree.leaves()[2];
            let first = weight.local_shards().unwrap().remove(0);
            assert_eq!((&path[..], first.data().shape()), ("second.weight", &[128, 86][..]));
        }
    });
}

#[test]
fn a_fully_sharded_deep_model_needs_a_fraction_of_the_memory() {
    type Layers<E> = Vec<(Linear<E, Hidden>, Linear<Hidden, E>)>;
    fn peak<E: Named<Embed>>(layers: Layers<E>, x: &Tensor<(Sharded<Batch, X>, Embed)>) -> u64 {
        let optimizer = Optimizer::sgd(&layers, 0.1, 0.0);
        let plan = explain((layers, optimizer, x), |(mut layers, mut optimizer, x)| {
            let gradients = grad(&layers, |layers| {
                let block = |x: Tensor<(Sharded<Batch, X>, Embed)>, (up, down): &(Linear<Embed, Hidden>, Linear<Hidden, Embed>)| {
                    down.apply(&up.apply(&x).relu())
                };
                layers.unshard(Embed).iter().fold(x.clone(), block).square().mean((Batch, Embed))
            });
            optimizer.update(&mut layers, &gradients);
            (layers, optimizer)
        });
        plan.unwrap().peak_memory()
    }
    let (embed, hidden, key) = (Embed.of(64), Hidden.of(64), Key::new(0));
    let pair = || (Linear::new(&key, embed, hidden), Linear::new(&key, hidden, embed));
    let layers: Layers<Embed> = (0..12).map(|_| pair()).collect();
    let mesh = Mesh::new(X.of(8)).unwrap();
    let x = Tensor::ones(mesh.layout((Batch.over(X).of(16), embed)));
    let replicated = peak(layers.shard(&mesh, Embed), &x);
    let sharded = peak(layers.shard(&mesh, Embed.over(X)), &x);
    assert!(replicated >= 24 * 64 * 64 * 4, "{replicated}");
    assert!(10 * sharded < 3 * replicated, "{sharded} of {replicated}");
}

#[test]
fn the_command_line_is_read_or_refused_with_a_reason() {
    let parse = |line: &str| Options::parse(line.split_whitespace().map(String::from));
    let summary = |line| parse(line).map(|o| (o.mesh.to_string(), o.steps, o.wants_help)).unwrap();
    assert_eq!(summary(""), ("data=1".into(), 200, false));
    assert_eq!(summary("--mesh=model=2,data=3 --steps 7 -h"), ("model=2,data=3".into(), 7, true));
    assert!(MESH_AXES.iter().all(|axis| USAGE.contains(axis)));
    for (line, reason) in [
        ("--mesh", "--mesh needs a value"),
        ("--mesh x=2", "--mesh: the axis \"x\" is none of data, fsdp, model"),
        ("--mesh data=0", "--mesh: "),
        ("--steps -1", "--steps takes a count"),
        ("data=2", "unexpected argument \"data=2\""),
    ] {
        assert!(parse(line).unwrap_err().starts_with(reason), "{line}");
    }
}
