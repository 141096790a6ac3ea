//! Gradient accumulation on a small language model.

use isoshard::nn::{CausalAttention, Embedding, LayerNorm, Linear};
use isoshard::optim::Optimizer;
use isoshard::prelude::*;
use isoshard::{Array, Fingerprint, Key, layout};

use crate::compare::{bits, layouts};
use crate::support::{Batch, Dim, Embed, Head, Hidden, Seq, counting, panic_message, strictly};

axes!(Word);
mesh_axes!(Data, Store, Model);

/// One block, whose output shares the table of its input.
#[derive(Tree)]
struct Language<E: Named<Embed> = Sharded<Embed, Store>> {
    words: Embedding<Sharded<Word, Model>, E>,
    attention: CausalAttention<E, Sharded<Head, Model>, Dim>,
    norm: LayerNorm<E>,
    up: Linear<E, Sharded<Hidden, Model>>,
    down: Linear<Sharded<Hidden, Model>, E>,
}

#[derive(Tree)]
struct Text {
    tokens: Tensor<(Sharded<Batch, Data>, Seq), i32>,
    targets: Tensor<(Sharded<Batch, Data>, Seq), i32>,
    key: Key,
}

impl Language {
    /// The mean loss of the targets that are not padding, and the loss of each row.
    fn loss(&self, text: &Text) -> (Tensor<()>, Tensor<Sharded<Batch, Data>>) {
        let Language { words, attention, norm, up, down } = self.unshard(Embed);
        let x = words.apply(&text.tokens).dropout(text.key.fold_in(0), 0.1);
        let x = &x + attention.apply(&norm.apply(&x), Seq);
        let x = &x + down.apply(&up.apply(&x).gelu().dropout(text.key.fold_in(1), 0.2));
        let mask = text.targets.greater(2).cast::<f32>();
        let losses = words.logits(&x).cross_entropy(Word, &text.targets) * &mask;
        (losses.sum_all() / mask.sum_all(), losses.sum(Seq))
    }
}

/// The model and a batch of 10 rows, on those of the axes `data`, `fsdp` and `model` that `mesh` has.
fn on(mesh: &str) -> (Language, Text) {
    let mesh: layout::Mesh = mesh.parse().unwrap();
    let [data, fsdp, model] = ["data", "fsdp", "model"].map(|a| mesh.axis_size(a).map(|_| a));
    let rows: Mesh<Data> = Mesh::bind(&mesh, Data.bound_to(data.into_iter().chain(fsdp))).unwrap();
    let weights = Mesh::bind(&mesh, (Store.bound_to(fsdp), Model.bound_to(model))).unwrap();
    let (keys, embed) = (Key::new(0).split(5), weights.layout(Embed.over(Store).of(12)));
    let hidden = weights.layout(Hidden.over(Model).of(20));
    let heads = weights.layout((Head.over(Model).of(3), Dim.of(4)));
    let language = Language {
        words: Embedding::new(&keys[0], weights.layout(Word.over(Model).of(23)), &embed),
        attention: CausalAttention::new(&keys[1], &embed, heads),
        norm: LayerNorm::new(&embed),
        up: Linear::new(&keys[2], &embed, &hidden),
        down: Linear::new(&keys[3], &hidden, &embed),
    };
    let layout = rows.layout((Batch.over(Data).of(10), Seq.of(7)));
    let text = |from| Tensor::from_fn(&layout, |[row, at]| ((row + 3) * (at + from) % 23) as i32);
    (language, Text { tokens: text(1), targets: text(2), key: keys[4].clone() })
}

#[test]
fn micro_batches_give_the_gradient_of_the_whole_batch_on_any_mesh() {
    let (language, text) = on("data=1");
    let expected = bits(&value_and_grad(&language, |language| language.loss(&text)));
    for mesh in ["data=1", "data=3", "model=2", "fsdp=4", "data=2,fsdp=2,model=2"] {
        strictly(|_| {
            let (language, text) = on(mesh);
            let gradient = |text: &Text| value_and_grad(&language, |language| language.loss(text));
            for size in [1, 3, 4, 10, 11] {
                let found = accumulate(Batch, size, &text, gradient);
                assert_eq!(bits(&found), expected, "by {size} on {mesh}");
                assert_eq!(layouts(&found.1), layouts(&language));
            }
        });
    }
}

#[test]
fn a_jitted_step_trains_alike_with_any_micro_batch() {
    let train = |mesh: &str, size: usize| -> Vec<Fingerprint> {
        let step = jit(|mut language: Language, mut adam: Optimizer<Language>, text: &Text| {
            let gradients = accumulate(Batch, size, (&language, text), |(language, text)| {
                grad(language, |language| language.loss(text).0)
            });
            adam.update(&mut language, &gradients);
            (language, adam)
        });
        let (mut language, mut text) = on(mesh);
        let mut adam = Optimizer::adam(&language, 1e-2);
        for number in 0..5 {
            text.key = Key::new(number);
            (language, adam) = step.call(language, adam, &text);
        }
        assert_eq!(step.traces(), 1);
        bits(&(language, adam))
    };
    let expected = train("data=1", 10);
    assert_eq!(train("data=1", 3), expected);
    assert_eq!(train("fsdp=2,model=3", 3), expected);
}

#[test]
fn arrays_have_their_batch_by_number() {
    let x = counting().into_array();
    let columns = x.transpose([1, 0]);
    let product = accumulate([0, -1], 3, (&x, &columns), |(x, columns)| columns.matmul(x));
    assert_eq!(product.to_vec::<f32>().unwrap(), [56.0, 68.0, 68.0, 84.0]);
    assert_eq!(accumulate(0, 3, &x, |x| x.mean(0)).to_vec::<f32>().unwrap(), [3.0, 4.0]);
}

#[test]
fn rows_can_meet_the_diagonal_of_a_weight() {
    let x = counting().into_array();
    let weight = x.matmul(&x.transpose([1, 0]));
    let step = jit(|x: &Array, weight: &Array| {
        accumulate(0, 3, x, |x| (x.sum(1) * weight.diagonal(0, 1)).sum(0))
    });
    assert_eq!(step.call(&x, &weight).item::<f32>().unwrap(), 1540.0);
}

#[test]
fn misuse_panics_at_the_caller() {
    let x = counting();
    assert_eq!(
        panic_message(|| accumulate(Batch, 3, &x, |x| x - x.mean(Batch))),
        "accumulate: the function mixes rows of the batch: `subtract` brings a `sum` over the batch \
         back to each row, in float32[4, 2] whole on cpu:0; apply it to the other totals instead, as in \
         `sum(x * w) / sum(w)`"
    );
    assert_eq!(
        panic_message(|| accumulate(Batch, 3, &x, |x| x.cumsum(Batch))),
        "accumulate: the function mixes rows of the batch: `cumsum` does not keep them apart along \
         dimension 0 of float32[4, 2] whole on cpu:0"
    );
    assert_eq!(
        panic_message(|| accumulate(Seq, 3, &x, |x| x.sum(Batch))),
        "accumulate: no tensor among the arguments has the axis Seq"
    );
    assert_eq!(
        panic_message(|| accumulate(Batch, 0, &x, |x| x.sum(Batch))),
        "accumulate: the size of a micro-batch is 0, and must be at least 1"
    );
    let longer = Tensor::<_, f32>::zeros(Batch.of(5));
    let message = panic_message(|| accumulate(Batch, 3, (&x, &longer), |(x, _)| x.sum(Batch)));
    assert!(message.starts_with("accumulate: dimension 0 of float32[4, 2]"), "{message}");
}
