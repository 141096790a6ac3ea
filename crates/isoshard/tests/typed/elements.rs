//! Element types, elementwise methods and reductions: each pairs the right axes, and calls the right
//! method of `Array`.

use isoshard::prelude::*;
use isoshard::{Array, Key, bf16};

use crate::support::*;

fn noise(seed: u64) -> Tensor<(Batch, Embed)> {
    Tensor::normal(Key::new(seed), (Batch.of(5), Embed.of(7)))
}

#[track_caller]
fn assert_is<S, T: Element>(tensor: Tensor<S, T>, expected: Array) {
    assert_eq!(tensor.as_array().dtype(), T::DTYPE);
    assert_eq!(tensor.fingerprint(), expected.fingerprint());
}

#[test]
fn reductions_run_along_the_named_axis_without_gathering() {
    let whole = noise(0);
    let (array, truths) = (whole.as_array(), whole.greater(-1.0).into_array());
    strictly(|_| {
        let x = whole.shard(&mesh(), (Batch.over(X), Embed.over(Y)));
        macro_rules! along_each_axis {
            ($($method:ident)*) => {$(
                assert_is(x.$method(Batch), array.$method(0));
                assert_is(x.$method((Embed, Batch)), array.$method(..));
            )*};
        }
        along_each_axis!(prod nanmean var std logsumexp argmax argmin softmax log_softmax);
        assert_is(x.greater(-1.0).all(Embed), truths.all(1));
        assert_is(x.greater(-1.0).any(Batch), truths.any(0));
        assert_is(x.sum_all(), array.sum(..));
        assert_is(x.mean_all(), array.mean(..));
        assert_is(x.max_all(), array.max(..));
        assert_is(x.min_all(), array.min(..));
        assert_is(x.std_all(), array.std(..));
        assert_is(x.argmax_all(), array.argmax(..));
        assert_is(x.argmin_all(), array.argmin(..));
    });
}

#[test]
fn operands_of_methods_pair_by_name() {
    strictly(|_| {
        let x = counting().shard(&mesh(), Batch.over(X));
        let limits = Tensor::from_vec(Batch.of(4), vec![0.5, 2.0, 9.0, 0.0]).unwrap();
        let limits = limits.shard(&mesh(), Batch.over(X));
        let is_above: Tensor<(Sharded<Batch, X>, Embed), bool> = limits.less(&x);
        assert_eq!(values(&is_above.sum_as::<u8, _>(Embed)), [1, 1, 0, 2]);
        assert_eq!(values(&x.clip(1.0, &limits)), [0.5, 0.5, 2.0, 2.0, 4.0, 5.0, 0.0, 0.0]);

        let flipped = x.transpose((Embed, Batch));
        let chosen: Tensor<(Sharded<Batch, X>, Embed)> = is_above.select(&flipped, &limits);
        assert_eq!(values(&chosen), [0.5, 1.0, 2.0, 3.0, 9.0, 9.0, 6.0, 7.0]);
        assert_eq!(values(&limits.equal(2.0).select(-1.0, &x))[..4], [0.0, 1.0, -1.0, -1.0]);
        assert_eq!(values(&x.mul_add(&limits, &flipped))[..4], [0.0, 1.5, 6.0, 9.0]);
        assert_eq!(values(&x.pow(2.0)), values(&x.square()));

        let answers =
            [x.all_equal(&flipped), x.all_equal(&x + 0.1), x.all_close(&x + 0.1, 0.0, 0.2)];
        assert_eq!(answers.map(|answer| answer.item().unwrap()), [true, false, true]);
    });
    let (x, short) = (counting(), Tensor::zeros(Batch.of(1)));
    assert_eq!(
        panic_message(|| x.less(0.0).select(&x, &short)),
        "select: `Batch` differs in size: [Batch: 4, Embed: 2] and [Batch: 1]"
    );
}

#[test]
fn integers_and_truths_have_their_operators() {
    let x = counting().cast::<i32>();
    assert_eq!(values(&((10 - &x) / 3 % 2)), [1, 1, 0, 0, 0, 1, 1, 1]);
    assert_eq!(values(&((&x << 2) ^ (&x >> 1) | 1))[4..], [19, 23, 27, 31]);
    assert_eq!(values(&(!x.less(2) & x.not_equal(3)).any(Embed)), [false, true, true, true]);
    assert_eq!(values(&x.dot(&x.ones_like(), Embed)), [1, 5, 9, 13]);
    assert_eq!(values(&x.full_like(0x3f80_0000).bitcast::<f32>()), [1.0; 8]);

    let rows = Tensor::from_vec(Seq.of(2), vec![1, -1]).unwrap();
    let outer: Tensor<(Seq, Embed), i32> = rows.outer(&x.sum(Batch));
    assert_eq!(values(&outer), [12, 16, -12, -16]);
}

#[test]
fn code_can_be_generic_over_the_float_type() {
    fn leaky<S: Shape, T: Float>(x: &Tensor<S, T>) -> Tensor<S, T> {
        x.greater(T::nearest(0.0)).select(x, x * T::nearest(0.25)).maximum(x)
    }
    let x = Tensor::from_vec(Batch.of(2), vec![-257.0, 257.0]).unwrap();
    assert_eq!(values(&leaky(&x)), [-64.25, 257.0]);
    let narrow = leaky(&x.cast::<bf16>());
    assert_eq!(values(&narrow.cast::<f32>()), [-64.0, 256.0]);

    let y = Tensor::from_vec(Batch.of(2), vec![bf16::from_f32(16.0), bf16::ONE]).unwrap();
    assert_eq!(y.dot(&y, Batch).item().unwrap().to_f32(), 256.0);
    assert_eq!(y.dot_as::<f32, _, _>(&y, Batch).item(), Ok(257.0));
}

#[test]
fn norms_and_losses_follow_their_axis() {
    fn normed<E: Named<Embed>, S: Has<E>>(x: &Tensor<S>, gain: &Tensor<E>) -> Tensor<S> {
        x.layer_norm(E::default(), gain, &-gain, 1e-5) + x.rms_norm(E::default(), gain, 1e-5)
    }
    let (x, gain, labels) = (noise(1), noise(2).sum(Batch), noise(3).argmax(Embed));
    let (array, scale) = (x.as_array(), gain.as_array());
    let expected = array.layer_norm(1, scale, &-scale, 1e-5) + array.rms_norm(1, scale, 1e-5);
    let losses = array.cross_entropy(1, labels.as_array());
    strictly(|_| {
        let (x, gain) = (x.transpose((Embed, Batch)), gain.clone()).shard(&mesh(), Embed.over(Y));
        assert_is(normed(&x, &gain).transpose((Batch, Embed)), expected);
        assert_is(x.cross_entropy(Embed, &labels.cast::<u8>()), losses);
    });
}

#[test]
fn attention_splits_by_heads_and_takes_a_longer_cache() {
    let draw = |seed, len| Tensor::normal(Key::new(seed), (Seq.of(len), Head.of(3), Dim.of(4)));
    let (q, k, v) = (draw(0, 2), draw(1, 5), draw(2, 5));
    let expected = q.as_array().causal_attention(k.as_array(), v.as_array(), [0, 2]);
    strictly(|runtime| {
        let (q, k, v) = (q.clone(), k.clone(), v.clone()).shard(&mesh(), Head.over(X));
        let (result, bytes) = copying(runtime, || q.causal_attention(&k, &v, (Seq, Dim)));
        assert_eq!((bytes, result.sharding()), (0, q.sharding()));
        assert_is(result, expected.clone());
    });
    let (q, k, v) = (q, k, v).shard(&mesh(), (Seq.over(X), Dim.over(Y)));
    let result = q.causal_attention(&k, &v, (Seq, Dim));
    assert_eq!(result.sharding(), q.sharding());
    assert_is(result, expected);
    let message = panic_message(|| k.causal_attention(&q, &q, (Seq, Dim)));
    assert!(message.starts_with("causal_attention: `Seq` differs in size"), "{message}");
}
