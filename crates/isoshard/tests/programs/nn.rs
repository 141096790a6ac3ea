//! Layers, losses and initialisers against plain loops, whole and sharded.

use isoshard::nn::{self, Activation, CausalAttention, Convolution, Dropout, Embedding, Init};
use isoshard::nn::{LayerNorm, Linear, RmsNorm};
use isoshard::prelude::*;
use isoshard::{Key, Sliding, bf16};

use crate::compare::{assert_close, bits, layouts, numbers};
use crate::support::*;

/// `tree` with every leaf random, so that no bias is zero and no gain is one.
fn perturbed<T: Tree>(tree: T) -> T {
    let noise = Tensor::normal(Key::new(9), Dim.of(tree.ravel().len()));
    tree.unravel(&(noise * 0.5).into_array())
}

fn vector(values: &[f64]) -> Tensor<Embed, f64> {
    Tensor::from_vec(Embed.of(values.len()), values.into()).unwrap()
}

/// The outputs of `layer` for each row of `x`.
fn affine(layer: &impl Tree, x: &[f64]) -> Vec<f64> {
    let [weight, bias] = [0, 1].map(|leaf| numbers(&layer.leaves()[leaf].1));
    let output = |row: &[f64], o: usize| {
        bias[o]
            + row
                .iter()
                .zip(weight[o..].iter().step_by(bias.len()))
                .map(|(x, w)| x * w)
                .sum::<f64>()
    };
    let rows = x.chunks(weight.len() / bias.len());
    rows.flat_map(|row| (0..bias.len()).map(move |o| output(row, o))).collect()
}

#[test]
fn a_linear_layer_is_made_and_applied_on_its_shards() {
    let (inputs, outputs) = (Embed.of(2), (Head.of(3), Dim.of(2)));
    let layer = Linear::new(Key::new(0), inputs, outputs);
    assert_eq!(numbers(&layer.bias), [0.0; 6]);
    let made = Linear::new(Key::new(0), inputs, mesh().layout((Head.over(Y).of(3), Dim.of(2))));
    let moved = layer.shard(&mesh(), Head.over(Y));
    assert_eq!((bits(&made), layouts(&made)), (bits(&layer), layouts(&moved)));

    let layer = perturbed(layer);
    let y: Tensor<(Batch, Head, Dim)> = layer.apply(&counting());
    assert_close(&y, &affine(&layer, &numbers(&counting())), 1e-6);
    let bare = layer.clone().without_bias().cast::<f64>().apply(&counting().cast());
    assert_close(&(bare + layer.bias.as_ref().unwrap().cast::<f64>()), &numbers(&y), 1e-6);
    strictly(|_| {
        let (layer, x) = (layer, counting()).shard(&mesh(), (Embed.over(X), Head.over(Y)));
        assert_eq!(bits(&layer.apply(&x)), bits(&y));
    });
}

#[test]
fn an_embedding_picks_rows_and_its_gradient_counts_them() {
    let layer = Embedding::new(Key::new(0), Hidden.of(5), Embed.of(2));
    let tokens = Tensor::from_vec((Batch.of(2), Seq.of(2)), vec![4_u16, 0, 4, 1]).unwrap();
    let rows: Tensor<(Batch, Seq, Embed)> = layer.apply(&tokens);
    let table = values(&layer.table);
    assert_eq!(values(&rows), [&table[8..], &table[..2], &table[8..], &table[2..4]].concat());
    let logits: Tensor<Hidden> = layer.logits(&Tensor::ones(Embed.of(2)));
    assert_eq!(bits(&logits), bits(&layer.table.sum(Embed)));

    let (layer, tokens) = (layer, tokens).shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
    assert_eq!(bits(&layer.apply(&tokens)), bits(&rows));
    let counts = grad(&layer, |layer| layer.apply(&tokens).sum_all()).table;
    assert_eq!(held(&counts)[..2], [&[1.0, 1.0, 1.0, 1.0, 0.0, 0.0][..], &[0.0, 0.0, 2.0, 2.0]]);
}

#[test]
fn norms_follow_their_formulas() {
    let x = vector(&[1.0, 2.0, 6.0]);
    let mut layer = LayerNorm::new(Embed.of(3)).cast();
    let unit = [-2.0, -1.0, 3.0].map(|centered| centered / (14.0_f64 / 3.0 + 1e-5).sqrt());
    assert_close(&layer.apply(&x), &unit, 1e-15);
    (layer.gain, layer.bias) = (vector(&[2.0, 0.0, 1.0]), vector(&[0.0, 1.0, 5.0]));
    assert_close(&layer.apply(&x), &[2.0 * unit[0], 1.0, unit[2] + 5.0], 1e-15);

    let (rms, root) = (RmsNorm::new(Embed.of(3)).cast(), (41.0_f64 / 3.0 + 1e-6).sqrt());
    assert_close(&rms.apply(&x), &[1.0 / root, 2.0 / root, 6.0 / root], 1e-15);
    let whole = (layer.apply(&x), rms.apply(&x));
    let (layer, rms, x) = (layer, rms, x).shard(&mesh(), Embed.over(X));
    assert_eq!(bits(&(layer.apply(&x), rms.apply(&x))), bits(&whole));
}

#[test]
fn attention_mixes_the_earlier_values_of_each_head() {
    let layer = perturbed(CausalAttention::new(Key::new(0), Embed.of(5), (Head.of(2), Dim.of(3))));
    let x = Tensor::normal(Key::new(1), (Batch.of(2), Seq.of(4), Embed.of(5)));
    let [q, k, v] = [&layer.query, &layer.key, &layer.value].map(|each| affine(each, &numbers(&x)));
    let mixed = (0..48).map(|element: usize| {
        let (row, head) = (element / 6, element % 6 / 3 * 3);
        let score = |other: usize| {
            (0..3).map(|d| q[6 * row + head + d] * k[6 * other + head + d]).sum::<f64>()
        };
        let seen = (row / 4 * 4..=row).map(|other| (other, (score(other) / 3.0_f64.sqrt()).exp()));
        let total: f64 = seen.clone().map(|(_, weight)| weight).sum();
        seen.map(|(other, weight)| weight / total * v[6 * other + element % 6]).sum()
    });
    let y: Tensor<(Batch, Seq, Embed)> = layer.apply(&x, Seq);
    assert_close(&y, &affine(&layer.output, &mixed.collect::<Vec<_>>()), 1e-5);

    let gradients = grad(&layer, |layer| layer.apply(&x, Seq).square().sum_all());
    let (layer, x) = (layer, x).shard(&mesh(), (Batch.over(X), Head.over(Y)));
    assert_eq!(
        bits(&grad(&layer, |layer| layer.apply(&x, Seq).square().sum_all())),
        bits(&gradients)
    );
}

#[test]
fn activations_and_dropout_are_the_tensors_own() {
    let x = vector(&[-1.5, 0.3, 2.0, 7.0]);
    use Activation::*;
    let chosen = [Relu, Gelu, GeluErf, Silu, Softplus, Sigmoid, Tanh].map(|each| each.apply(&x));
    let named = [x.relu(), x.gelu(), x.gelu_erf(), x.silu(), x.softplus(), x.sigmoid(), x.tanh()];
    assert_eq!(bits(&chosen), bits(&named));

    let (dropout, key) = (Dropout { rate: 0.3 }, Key::new(0));
    let both = (dropout.apply(&x, None), dropout.apply(&x, Some(&key)));
    assert_eq!(bits(&both), bits(&(x.clone(), x.dropout(&key, 0.3))));
}

#[test]
fn losses_and_their_gradients_follow_their_formulas() {
    let (x, y) = (vector(&[-3.0, 0.5, 0.25, 40.0]), vector(&[0.0, 0.0, 0.25, 1.0]));
    assert_eq!(numbers(&nn::squared_error(&x, &y)), [9.0, 0.25, 0.0, 1521.0]);
    assert_eq!(numbers(&nn::huber(&x, &y, 2.0)), [4.0, 0.125, 0.0, 76.0]);
    let slope = |x: &Tensor<Embed, f64>| grad(x, |x| nn::huber(x, &y, 2.0).sum(Embed));
    assert_eq!(numbers(&slope(&x)), [-2.0, 0.5, 0.0, 2.0]);
    assert_eq!(numbers(&grad(&x, |x| slope(x).sum(Embed))), [0.0, 1.0, 1.0, 0.0]);

    let surprise = |logit: f64| (-logit).exp().ln_1p();
    let mixed = 0.25 * surprise(0.25) + 0.75 * surprise(-0.25);
    let expected = vector(&[surprise(3.0), surprise(-0.5), mixed, surprise(40.0)]);
    assert_close(&(nn::binary_cross_entropy(&x, &y) / expected), &[1.0; 4], 1e-14);

    let logits = vector(&[0.0, f64::NEG_INFINITY, 3.0_f64.ln()]);
    let loss = |x: &_| nn::soft_cross_entropy(x, Embed, &vector(&[0.5, 0.0, 0.5]));
    let expected = [-0.5 * (0.25_f64 * 0.75).ln(), -0.25, 0.0, 0.25];
    assert_close(&value_and_grad(&logits, loss), &expected, 1e-15);
}

#[test]
fn a_loss_of_sixteen_bits_is_rounded_once() {
    let [x, y] = [0, 1].map(|seed| Tensor::normal(Key::new(seed), Embed.of(64)).cast::<bf16>());
    let once = (x.cast::<f32>() - y.cast::<f32>()).square().cast::<bf16>();
    assert_ne!(bits(&(&x - &y).square()), bits(&once));
    assert_eq!(bits(&nn::squared_error(&x, &y)), bits(&once));
}

#[test]
fn initialisers_have_their_variances_and_limits() {
    use Init::*;
    let (cut, flat) = (2.0 / 0.8796, 3.0_f64.sqrt());
    for (init, variance, limit) in [
        (Zeros, 0.0, 0.0),
        (Normal(0.5), 0.25, 6.0),
        (Uniform(3.0), 3.0, flat),
        (LecunNormal, 1.0 / 50.0, cut),
        (LecunUniform, 1.0 / 50.0, flat),
        (HeNormal, 2.0 / 50.0, cut),
        (HeUniform, 2.0 / 50.0, flat),
        (GlorotNormal, 2.0 / 450.0, cut),
        (GlorotUniform, 2.0 / 450.0, flat),
    ] {
        let layer = Linear::with_init(Key::new(0), (Head.of(5), Dim.of(10)), Embed.of(400), init);
        let weights = layer.weight.cast::<f64>();
        let [mean, square, largest] =
            [weights.mean_all(), weights.square().mean_all(), weights.abs().max_all()]
                .map(|each| each.item().unwrap());
        assert!((square - variance).abs() <= 0.04 * variance, "{init:?}: {square}");
        assert!(mean.abs() <= 0.03 * variance.sqrt(), "{init:?}: {mean}");
        assert!(largest <= limit * variance.sqrt(), "{init:?}: {largest}");
    }
}

#[test]
fn a_convolution_is_a_linear_layer_on_each_window() {
    let (window, sliding) = (Seq.of(3), Sliding::new().stride(2));
    let layer = Convolution::new(Key::new(0), Embed.of(2), Hidden.of(4), window, sliding);
    let linear = Linear::new(Key::new(0), (window, Embed.of(2)), Hidden.of(4));
    assert_eq!(bits(&layer), bits(&linear));

    let (layer, x) = (perturbed(layer), Tensor::normal(Key::new(1), (Seq.of(9), Embed.of(2))));
    let windows = numbers(&x).windows(6).step_by(4).collect::<Vec<_>>().concat();
    let y: Tensor<(Seq, Hidden)> = layer.apply(&x);
    assert_close(&y, &affine(&layer, &windows), 1e-6);

    // One position of the input spreads into one window of the output.
    let (bare, one) = (layer.clone().without_bias().cast(), x.slice(Seq, 0..1).cast::<f64>());
    let spread = bare.kernel.dot(&one.sum(Seq), Embed);
    assert_close(&bare.apply_transposed(&one).slice(Seq, 0..3), &numbers(&spread), 1e-15);

    let (layer, x) = (layer.shard(&mesh(), Hidden.over(Y)), x.shard(&mesh(), Seq.over(X)));
    assert_eq!(bits(&layer.apply(&x)), bits(&y));
}
