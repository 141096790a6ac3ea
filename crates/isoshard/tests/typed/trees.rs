//! Structs and containers of tensors.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use isoshard::layout::NamedSharding;
use isoshard::prelude::*;
use isoshard::{Array, DType};

use crate::support::*;

#[derive(Clone, Debug, PartialEq)]
enum Activation {
    Identity,
    Square,
}

#[derive(Tree)]
struct Layer<H = Hidden, T = f32>
where
    H: Named<Hidden>,
    T: Float,
{
    weight: Tensor<(Embed, H), T>,
    bias: Option<Tensor<H, T>>,
    #[tree(constant)]
    activation: Activation,
}

#[derive(Tree)]
struct Model<H: Named<Hidden> = Hidden, const DEPTH: usize = 1> {
    layers: [Layer<H>; DEPTH],
    extra: Vec<Layer<H, f64>>,
    named: HashMap<String, Scale>,
    r#type: (Array, Nothing),
    dropout: f32,
}

#[derive(Tree)]
struct Scale(Tensor<Hidden>, u32);

#[derive(Tree)]
struct Nothing;

fn layer<T: Float>(biased: bool) -> Layer<Hidden, T> {
    let weight = Tensor::<_, T>::ones((Embed.of(1), Hidden.of(4)));
    let bias = biased.then(|| Tensor::from_fn(Hidden.of(4), |[i]| i as f32).cast());
    Layer { weight, bias, activation: Activation::Square }
}

fn model() -> Model {
    let scale = |name: &str| (name.to_owned(), Scale(Tensor::ones(Hidden.of(4)), 7));
    Model {
        layers: [layer(true)],
        extra: vec![layer(false)],
        named: ["c", "a", "b"].map(scale).into(),
        r#type: (Array::ones(&[3], DType::F32, None).unwrap(), Nothing),
        dropout: 0.25,
    }
}

const PATHS: [&str; 7] = [
    "layers.0.weight",
    "layers.0.bias",
    "extra.0.weight",
    "named.a.0",
    "named.b.0",
    "named.c.0",
    "type.0",
];

#[test]
fn leaves_come_in_a_fixed_order_with_their_paths() {
    let paths: Vec<_> = model().leaves().into_iter().map(|(path, _)| path).collect();
    assert_eq!(paths, PATHS);
}

#[test]
fn one_call_shards_every_tensor_that_has_the_axis_as_a_parameter() {
    let mesh = Mesh::new(X.of(2)).unwrap();
    let sharded: Model<Sharded<Hidden, X>> = model().shard(&mesh, Hidden.over(X));
    assert_eq!(held(sharded.layers[0].bias.as_ref().unwrap()), [[0.0, 1.0], [2.0, 3.0]]);
    assert_eq!(held(&sharded.extra[0].weight), [[1.0_f64; 2]; 2]);
    assert_eq!(held(&sharded.named["b"].0), [[1.0; 4]; 2]);
    assert!(sharded.r#type.0.sharding().is_unplaced());
    assert!(sharded.extra[0].bias.is_none());
    assert_eq!(sharded.layers[0].activation, Activation::Square);
    assert_eq!((sharded.dropout, sharded.named["a"].1), (0.25, 7));

    let gathered: Model = sharded.unshard(Hidden);
    assert_eq!(held(gathered.layers[0].bias.as_ref().unwrap()), [[0.0, 1.0, 2.0, 3.0]; 2]);
}

#[test]
fn parameters_may_be_shapes_trees_or_constants() {
    #[derive(Tree)]
    struct State<P: Tree, S, A, Note> {
        parameters: P,
        moments: BTreeMap<u8, Tensor<S>>,
        along: PhantomData<A>,
        #[tree(constant)]
        note: Note,
    }
    let moments = [(3, counting())].into();
    let along = PhantomData::<Batch>;
    let state =
        State { parameters: layer::<f32>(true), moments, along, note: Activation::Identity };
    let state: State<Layer<Sharded<Hidden, Y>>, (Sharded<Batch, X>, Embed), Sharded<Batch, X>, _> =
        state.shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
    assert_eq!(held(&state.moments[&3])[3], [4.0, 5.0, 6.0, 7.0]);
    assert_eq!(held(&state.parameters.bias.unwrap())[3], [2.0, 3.0]);
    assert_eq!(state.note, Activation::Identity);
}

#[test]
fn a_struct_may_hold_itself() {
    #[derive(Tree)]
    struct Nest<B: Axis> {
        value: Tensor<B>,
        children: Vec<Nest<B>>,
    }
    let nest = |children| Nest { value: counting().sum(Embed), children };
    let sharded = nest(vec![nest(vec![])]).shard(&mesh(), Batch.over((X, Y)));
    assert_eq!(held(&sharded.children[0].value), [[1.0], [5.0], [9.0], [13.0]]);
}

#[test]
fn maps_see_paths_and_keep_constants() {
    let mut seen = Vec::new();
    let scaled = model().map_with_path(|path, leaf| {
        seen.push(path.to_owned());
        leaf * if path.ends_with("bias") { 10.0 } else { 2.0 }
    });
    assert_eq!(seen, PATHS);

    seen.clear();
    let difference = scaled.zip_map_with_path(&model(), |path, a, b| {
        seen.push(path.to_owned());
        a - b
    });
    assert_eq!(seen, PATHS);
    assert_eq!(values(difference.layers[0].bias.as_ref().unwrap()), [0.0, 9.0, 18.0, 27.0]);
    assert_eq!(values(&difference.extra[0].weight), [1.0; 4]);
    assert_eq!(difference.r#type.0.to_vec::<f32>().unwrap(), [1.0; 3]);
    assert_eq!(difference.dropout, 0.25);
}

#[test]
fn zip_map_names_the_path_where_trees_differ() {
    let mismatch = |change: fn(&mut Model)| {
        let mut other = model();
        change(&mut other);
        panic_message(|| model().zip_map(&other, |a, b| a + b))
    };
    let differ = |how| format!("zip_map: the trees differ at {how}");
    assert_eq!(mismatch(|m| m.extra.clear()), differ("`extra`: lengths 1 and 0"));
    assert_eq!(mismatch(|m| m.layers[0].bias = None), differ("`layers.0.bias`: `Some` and `None`"));
    assert_eq!(mismatch(|m| m.dropout = 0.5), differ("`dropout`: 0.25 and 0.5"));
    assert_eq!(
        mismatch(|m| m.extra[0].activation = Activation::Identity),
        differ("`extra.0.activation`: Square and Identity")
    );
    let rename = |m: &mut Model| {
        let scale = m.named.remove("c").unwrap();
        m.named.insert("d".into(), scale);
    };
    assert_eq!(mismatch(rename), differ(r#"`named`: the keys "c" and "d""#));
    assert_eq!(
        mismatch(|m| m.layers[0].bias = Some(Tensor::ones(Hidden.of(1)))),
        "zip_map at `layers.0.bias`: `Hidden` differs in size: [Hidden: 4] and [Hidden: 1]"
    );
    assert!(f32::NAN.zip_map(&f32::NAN, |a, _| a.clone()).is_nan());
}

#[test]
fn a_map_cannot_falsify_a_type() {
    let tree = (counting().shard(&mesh(), Batch.over(X)),);
    let refusal = |f: fn(&Array) -> Array| {
        let message = panic_message(|| tree.map_leaves(f));
        let opening = "map_leaves at `0`: the result cannot replace [Batch@X: 4, Embed: 2]: ";
        message.strip_prefix(opening).expect(&message).to_owned()
    };
    assert_eq!(
        refusal(|leaf| leaf.cast(DType::F64)),
        "expected elements of type float32, found float64"
    );
    assert!(refusal(|leaf| leaf.sum(1)).ends_with("found the shape [4]"));
    assert_eq!(
        refusal(|leaf| leaf.device_put(&NamedSharding::unplaced()).unwrap()),
        r#"expected `Batch@X` split over ["X"], found []"#
    );
}

#[test]
fn a_refused_shard_names_the_leaf() {
    let tree = vec![counting().shard(&mesh(), Batch.over(X))];
    let error = tree.try_shard(&Mesh::new(Y.of(2)).unwrap(), Embed.over(Y)).unwrap_err();
    assert!(error.to_string().starts_with("shard at `0`: `Batch@X` of "), "{error}");
}

#[test]
fn an_unplaced_tree_adopts_the_mesh_of_the_one_it_is_zipped_with() {
    let weights = vec![Tensor::ones(Embed.of(2))];
    let gradients = vec![counting().shard(&mesh(), Batch.over(X)).sum(Batch)];
    let updated = weights.zip_map(&gradients, |weight, gradient| weight - gradient * 0.5);
    assert_eq!(held(&updated[0]), [[-5.0, -7.0]; 4]);
}

#[test]
fn a_mesh_axis_may_be_a_parameter() {
    #[derive(Tree)]
    struct Rows<M: MeshAxis, E: Axis>(Tensor<(Sharded<Batch, M>, E)>);

    let tiles = Rows(counting().shard(&mesh(), Batch.over(X))).shard(&mesh(), Embed.over(Y));
    assert_eq!(held(&tiles.0), [[0.0, 2.0], [1.0, 3.0], [4.0, 6.0], [5.0, 7.0]]);
}

#[test]
fn a_fingerprint_covers_every_leaf_in_order() {
    let (one, two) = (Tensor::full((), 1_u8), Tensor::full((), 2_u8));
    let of = |leaves: &[&Tensor<(), u8>]| {
        leaves.iter().copied().cloned().collect::<Vec<_>>().fingerprint().unwrap()
    };
    assert_eq!(of(&[&one]), one.fingerprint().unwrap());
    assert_eq!(of(&[&one, &two]).to_string(), "51b0b386583565c35792430e21d67a85");
    assert_ne!(of(&[&one, &two]), of(&[&two, &one]));

    let poisoned = (one.clone(), isoshard::checkpoint::placeholder(&two));
    assert!(poisoned.wait().is_err() && poisoned.fingerprint().is_err());
    (one, two).wait().unwrap();
}

#[test]
fn an_enum_is_sharded_and_mapped_within_its_variant() {
    #[derive(Tree)]
    enum Block<B: Named<Batch> = Batch> {
        Skip,
        Plain(Tensor<(B, Embed)>),
        Gated { gate: Tensor<(B, Embed)>, activation: isoshard::nn::Activation },
    }
    let activation = isoshard::nn::Activation::Silu;
    let blocks =
        vec![Block::Skip, Block::Plain(counting()), Block::Gated { gate: counting(), activation }];
    let blocks = blocks.shard(&mesh(), Batch.over(X));
    let paths: Vec<_> = blocks.leaves().into_iter().map(|(path, _)| path).collect();
    assert_eq!(
        (paths, blocks.element_count()),
        (vec!["1.Plain.0".to_owned(), "2.Gated.gate".to_owned()], 16)
    );

    let double = jit(|block: &Block<Sharded<Batch, X>>| block.map_leaves(|leaf| leaf * 2.0));
    let doubled: Vec<_> = blocks.iter().map(|block| double.call(block)).collect();
    let [Block::Skip, Block::Plain(_), Block::Gated { gate, activation: kept }] = &doubled[..]
    else {
        panic!("a variant has changed")
    };
    assert_eq!(
        (&held(gate)[2], *kept, double.traces()),
        (&vec![8.0, 10.0, 12.0, 14.0], activation, 3)
    );
    assert_eq!(
        panic_message(|| blocks[1].zip_map(&blocks[2], |a, b| a + b)),
        "zip_map: the trees differ: the variants `Plain` and `Gated`"
    );
}
