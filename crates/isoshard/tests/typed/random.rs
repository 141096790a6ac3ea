//! Keys under transforms, and distributions whose parameters meet their values by name.

use isoshard::layout::NamedSharding;
use isoshard::prelude::*;
use isoshard::random::{
    Bernoulli, Categorical, Cauchy, Dirichlet, Distribution, HalfNormal, Multinomial,
    MultivariateNormal, Normal, StudentT, Uniform,
};
use isoshard::{Array, ErrorKind, Key, bf16};

use crate::support::*;

const KEY: Key = Key::new(5);

#[test]
fn a_jitted_step_takes_new_keys_without_a_new_trace() {
    fn step(key: &Key, x: &Tensor<(Sharded<Batch, X>, Embed)>) -> (Key, Tensor<Embed>) {
        let noisy = x + Tensor::normal(key.fold_in(0), x.layout());
        (key.fold_in(2), noisy.dropout(key.fold_in(1), 0.25).sum(Batch))
    }
    let (x, jitted) = (counting().shard(&mesh(), Batch.over(X)), jit(step));
    let (mut key, mut seen) = (KEY, Vec::new());
    for _ in 0..3 {
        let (expected, (next, sum)) = (step(&key, &x), jitted.call(&key, &x));
        assert_eq!((next.words(), values(&sum)), (expected.0.words(), values(&expected.1)));
        assert!(!seen.contains(&values(&sum)));
        seen.push(values(&sum));
        key = next;
    }
    assert_eq!(jitted.traces(), 1);
}

#[test]
fn mapping_over_keys_equals_a_loop_over_them() {
    strictly(|_| {
        let keys = Tensor::split_key(KEY, mesh().layout(Batch.over(X).of(5)));
        let concentration = Tensor::full(Embed.of(3), 0.7_f32);
        let draw = |key: &Key| Dirichlet::new(&concentration, Embed).sample(key, Embed.of(3));
        let (draws, next): (Tensor<(Sharded<Batch, X>, Embed)>, _) =
            vmap(Batch, &keys, |key| (draw(&key.into()), Key::from(key).fold_in(9)));
        let looped = KEY.split(5);
        assert_eq!(
            values(&draws),
            looped.iter().flat_map(|key| values(&draw(key))).collect::<Vec<_>>()
        );
        let later = vmap(Batch, &next, |key| Tensor::normal(key, ()));
        assert_eq!(values(&later)[4], values(&Tensor::normal(looped[4].fold_in(9), ()))[0]);
    });
}

#[test]
fn parameters_meet_values_by_name_and_nothing_moves() {
    strictly(|runtime| {
        let mesh = mesh();
        let loc = Tensor::from_vec(Batch.of(3), vec![0.0, 100.0, 200.0_f32]).unwrap();
        let scale = Tensor::from_fn((Embed.of(5), Batch.of(3)), |[i, j]| (1 + i + j) as f32 / 8.0);
        let (sizes, split) = ((Batch.of(3), Embed.of(5)), (Batch.over(X), Embed.over(Y)));
        let tiled = mesh.layout((Batch.over(X).of(3), Embed.over(Y).of(5)));
        let (split_loc, split_scale) = (loc.clone(), scale.clone()).shard(&mesh, split);
        macro_rules! check {
            ($whole:expr, $sharded:expr) => {
                split_scale.wait().and(split_loc.wait()).unwrap();
                let draws = $whole.sample(KEY, sizes);
                let (split, moved) = copying(runtime, || $sharded.sample(KEY, &tiled));
                let (density, more) = copying(runtime, || $sharded.log_prob(&split));
                assert_eq!((values(&split), moved + more), (values(&draws), 0));
                assert_eq!(values(&density), values(&$whole.log_prob(&draws)));
                assert!(held(&density).iter().map(Vec::len).eq([6, 4, 3, 2]));
            };
        }
        check!(Normal::new(&loc, &scale), Normal::new(&split_loc, &split_scale));
        check!(Cauchy::new(&loc, &scale), Cauchy::new(&split_loc, &split_scale));
        check!(HalfNormal::new(&loc, &scale), HalfNormal::new(&split_loc, &split_scale));
        check!(Uniform::new(&-&scale, &loc), Uniform::new(&-&split_scale, &split_loc));
        check!(
            StudentT::new(&scale, &loc, &scale),
            StudentT::new(&split_scale, &split_loc, &split_scale)
        );
        check!(Bernoulli::from_logits(&scale), Bernoulli::from_logits(&split_scale));
        check!(Bernoulli::new(&scale), Bernoulli::new(&split_scale));

        let by_hand = Tensor::normal(KEY, sizes).mul_add(&scale, &loc);
        assert_eq!(values(&Normal::new(&loc, &scale).sample(KEY, sizes)), values(&by_hand));
    });
}

#[test]
fn classes_lie_along_any_axis_sharded_or_not() {
    strictly(|_| {
        let weights =
            Tensor::from_fn(
                (Embed.of(5), Batch.of(3)),
                |[class, row]| {
                    if class == 2 * row { 1e9 } else { 0.5 }
                },
            );
        let mesh = mesh();
        let split = weights.shard(&mesh, (Batch.over(X), Embed.over(Y)));
        let rows = mesh.layout((Batch.over(X).of(3), Seq.of(2)));

        let law = Categorical::new(&split, Embed);
        let classes: Tensor<(Sharded<Batch, X>, Seq), i64> = law.sample(KEY, &rows);
        assert_eq!(values(&classes), [0, 0, 2, 2, 4, 4]);
        let density: Tensor<(Sharded<Batch, X>, Seq), f64> = law.prob(&classes);
        assert!(
            density.sharding() == classes.sharding() && values(&density).iter().all(|&p| p > 0.99)
        );

        let law = Multinomial::new(7, &split, Embed);
        let counts = law.sample(KEY, split.layout());
        assert_eq!(values(&counts), values(&(weights.greater(1.0).cast::<i64>() * 7)));
        let density: Tensor<Sharded<Batch, X>, f64> = law.prob(&counts);
        assert!(
            counts.sharding() == split.sharding() && values(&density).iter().all(|&p| p > 0.99)
        );

        let shares = Dirichlet::new(&split, Embed).sample(KEY, split.layout());
        assert_eq!(values(&shares.argmax(Embed)), [0, 2, 4]);
        let density: Tensor<Sharded<Batch, X>, f64> =
            Dirichlet::new(&split, Embed).log_prob(&shares);

        let law = Dirichlet::new(weights.as_array(), 0);
        let untyped = law.sample(KEY, &[5, 3]);
        assert_eq!(untyped.to_vec(), shares.to_vec());
        assert_eq!(law.log_prob(&untyped).to_vec(), density.to_vec());
        let classes = Categorical::from_logits(weights.as_array(), -2).sample(KEY, &[3]);
        assert_eq!(classes.to_vec::<i64>().unwrap(), [0, 2, 4]);
    });
}

#[test]
fn arrays_are_split_as_asked_or_as_their_parameters() {
    let split = counting().shard(&mesh(), Batch.over(X)).into_array();
    let (one, law) = (Array::full(&[], 1.0_f32, None).unwrap(), Normal::new);
    let columns = NamedSharding::parse(mesh().untyped(), "None,Y").unwrap();
    let (following, asked) = (
        law(&split, &one).sample(KEY, &[4, 2]),
        law(&split, &one).sample(KEY, (&[4, 2], &columns)),
    );
    assert_eq!((following.sharding(), asked.sharding()), (split.sharding(), &columns));
    assert_eq!(following.fingerprint(), asked.fingerprint());
}

#[test]
fn a_multivariate_normal_is_sharded_and_differentiated() {
    let square = (Embed.of(2), Prime(Embed).of(2));
    let covariance = Tensor::from_vec(square, vec![4.0, 2.0, 2.0, 2.0]).unwrap();
    let (mean, mesh) = (Tensor::from_vec(Embed.of(2), vec![1.0, -1.0]).unwrap(), mesh());
    let law = MultivariateNormal::new(&mean, &covariance).unwrap();
    let whole = law.sample(KEY, (Embed.of(2), Batch.of(5)));

    let (split_mean, split) = (mean.clone(), covariance.clone()).shard(&mesh, Embed.over(Y));
    let split = MultivariateNormal::new(&split_mean, &split).unwrap();
    let draws = split.sample(KEY, mesh.layout((Embed.over(Y).of(2), Batch.over(X).of(5))));
    let density: Tensor<Sharded<Batch, X>, f64> = split.log_prob(&draws);
    assert_eq!((values(&draws), values(&density)), (values(&whole), values(&law.log_prob(&whole))));
    assert!(held(&density).iter().map(Vec::len).eq([3, 3, 2, 2]));

    // The score of the mean is the inverse of the covariance, times the residual.
    let x = Tensor::from_vec(Embed.of(2), vec![3.0, -1.0]).unwrap();
    let score =
        grad(&mean, |mean| MultivariateNormal::new(mean, &covariance).unwrap().log_prob(&x));
    assert_eq!(values(&score), [1.0, -1.0]);
    let score =
        values(&grad(&covariance, |c| MultivariateNormal::new(&mean, c).unwrap().log_prob(&x)));
    assert_eq!([score[0], score[1] + score[2], score[3]], [0.25, -0.5, 0.0]);
    let error = MultivariateNormal::new(&mean, &-covariance).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotPositiveDefinite);
}

#[test]
fn halves_round_once_and_empty_draws_work() {
    let (loc, scale) =
        (Tensor::full((), bf16::from_f32(0.3)), Tensor::full((), bf16::from_f32(1.7)));
    let (narrow, wide) =
        (Normal::new(&loc, &scale), Normal::new(&loc.cast::<f32>(), &scale.cast::<f32>()));
    let draws = narrow.sample(KEY, Batch.of(50));
    assert_eq!(values(&draws), values(&wide.sample(KEY, Batch.of(50)).cast()));
    assert_eq!(values(&narrow.prob(&draws)), values(&wide.prob(&draws.cast::<f32>()).cast()));

    let weights = Tensor::ones(Embed.of(3));
    assert_eq!(values(&narrow.sample(KEY, Batch.of(0))), []);
    let law = Categorical::new(&weights, Embed);
    assert_eq!(values(&law.log_prob(&law.sample(KEY, Batch.of(0)))), [0.0; 0]);
    let law = Multinomial::new(2, &weights, Embed);
    assert_eq!(values(&law.log_prob(&law.sample(KEY, (Batch.of(0), Embed.of(3))))), [0.0; 0]);
}

#[test]
fn one_key_shuffles_examples_and_labels_alike() {
    let x = counting().shard(&mesh(), Batch.over(X));
    let order = Tensor::permutation(KEY, mesh().layout(Batch.over(X).of(4)));
    assert_eq!(values(&x.shuffle(Batch, KEY).min(Embed)), values(&(order * 2).cast::<f32>()));
}

#[test]
fn misfits_panic_at_the_caller() {
    let (x, one) = (Tensor::ones(Batch.of(3)), Tensor::ones(()));
    assert_eq!(
        panic_message(|| Normal::new(&x, &one).sample(KEY, Batch.of(4))),
        "Normal: `Batch` differs in size: [Batch: 3] and [Batch: 4]"
    );
    let says = |message: String, words: &str| assert!(message.contains(words), "{message}");
    let (x, none) = (x.as_array(), Tensor::ones(Batch.of(0)));
    says(panic_message(|| Cauchy::new(x, x).sample(KEY, &[3, 2])), "does not broadcast");
    says(panic_message(|| Uniform::new(x, x).prob(none.as_array())), "does not broadcast");
    says(panic_message(|| Bernoulli::new(x).log_prob(x)), "must be bool");
    says(panic_message(|| Dirichlet::new(x, 1).log_prob(x)), "has no dimension 1");
    says(panic_message(|| Dirichlet::new(x, 0).log_prob(one.as_array())), "last dimension");
    says(panic_message(|| Categorical::new(&none, Batch).sample(KEY, ())), "has no classes");
    says(panic_message(|| x.dropout(KEY, 1.5)), "1.5 is not a probability");
}

#[test]
fn all_ways_to_a_numbered_key_agree() {
    let words = |key: Key| key.words().unwrap();
    let [_, _, third] = KEY.split_array();
    let step = Tensor::full((), 2_u64);
    for same in [KEY.split(3).remove(2), KEY.fold_in(2), KEY.fold_in_array(&step)] {
        assert_eq!(words(same), words(third.clone()));
    }
}
