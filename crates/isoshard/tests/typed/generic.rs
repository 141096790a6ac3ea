//! Code that is generic over sharding, shapes or names compiles with the documented bounds alone,
//! and gives the same bits however it is sharded.

use isoshard::Key;
use isoshard::prelude::*;

use crate::support::*;

#[derive(Tree)]
struct Linear<I: Join<O>, O> {
    weight: Tensor<Joined<I, O>>,
    bias: Tensor<O>,
}

impl<I: Join<O>, O> Linear<I, O> {
    fn apply<S: Dot<Joined<I, O>, I, Output: Has<O>>>(&self, x: &Tensor<S>) -> Tensor<S::Output> {
        x.dot(&self.weight, I::default()) + &self.bias
    }
}

fn normalize<S: Has<Embed>>(x: &Tensor<S>) -> Tensor<S> {
    let x = x - x.mean(Embed);
    &x / (x.square().mean(Embed) + 1e-5).sqrt()
}

/// Attention without the softmax.
#[derive(Tree)]
struct Block<H: Named<Head> = Head> {
    query: Linear<Embed, (H, Dim)>,
    out: Linear<(H, Dim), Embed>,
}

impl<H: Named<Head>> Block<H> {
    fn apply<B: Named<Batch>>(&self, x: &Tensor<(B, Seq, Embed)>) -> Tensor<(B, Seq, Embed)> {
        let query = self.query.apply(&normalize(x));
        let key = query.rename(Seq, Prime(Seq));
        let scores = query.dot(&key, Dim) / (query.size(Dim) as f32).sqrt();
        x + self.out.apply(&scores.dot(&key, Prime(Seq)))
    }
}

#[test]
fn one_model_runs_data_parallel_and_tensor_parallel() {
    strictly(|_| {
        let (embed, head, dim) = (Embed.of(12), Head.of(5), Dim.of(4));
        let block = Block {
            query: Linear {
                weight: Tensor::normal(Key::new(0), (embed, head, dim)),
                bias: Tensor::normal(Key::new(1), (head, dim)),
            },
            out: Linear {
                weight: Tensor::normal(Key::new(2), (head, dim, embed)),
                bias: Tensor::normal(Key::new(3), embed),
            },
        };
        let x = Tensor::normal(Key::new(4), (Batch.of(3), Seq.of(6), embed));
        let expected = values(&block.apply(&x));
        assert!(expected.iter().all(|value| value.is_finite()));

        let mesh = Mesh::new((X.of(2), Y.of(3))).unwrap();
        let x = x.shard(&mesh, Batch.over(X));
        assert_eq!(values(&block.apply(&x)), expected);

        let block = block.shard(&mesh, Head.over(Y));
        assert_eq!(block.query.weight.to_string(), "[Embed: 12, Head@Y: 5, Dim: 4]");
        assert_eq!(values(&block.apply(&x)), expected);
    });
}

#[test]
fn unshard_needs_no_bound() {
    fn gram<B: Named<Batch>, T: Float>(x: &Tensor<(B, Embed), T>) -> Tensor<(B, Prime<Batch>), T> {
        x.dot(&x.unshard(Batch).rename(Batch, Prime(Batch)), Embed)
    }
    strictly(|_| {
        let x = counting().shard(&mesh(), Batch.over((X, Y)));
        assert_eq!(held(&gram(&x))[1], [3.0, 13.0, 23.0, 33.0]);
    });
}

#[test]
fn names_can_be_generic() {
    fn apply<I: Axis, O: Unlike<I>, B: Unlike<I> + Unlike<O>>(
        weight: &Tensor<(I, O)>,
        x: &Tensor<(B, I)>,
    ) -> Tensor<(B, O)> {
        x.dot(weight, I::default())
    }
    let weight = Tensor::ones((Embed.of(2), Hidden.of(1)));
    assert_eq!(values(&apply(&weight, &counting())), [1.0, 5.0, 9.0, 13.0]);
}

#[test]
fn two_axes_of_a_generic_shape() {
    fn total<S: Has<Batch, Rest: Has<Embed, Rest = ()>>>(x: &Tensor<S>) -> f32 {
        x.sum(Batch).sum(Embed).item().unwrap()
    }
    assert_eq!(total(&counting()), 28.0);
}

#[test]
fn generic_code_tells_an_axis_from_its_prime() {
    fn row_sums<A: Axis>(a: &Tensor<(A, Prime<A::Name>)>) -> Tensor<A> {
        a.sum(Prime(A::Name::default()))
    }
    fn square<N: Name>(a: &Tensor<(N, Prime<N>)>) -> Tensor<(N, Prime<N>)> {
        let n = N::default();
        let right = a.rename(Prime(n), Prime(Prime(n))).rename(n, Prime(n));
        a.dot(&right, Prime(n)).rename(Prime(Prime(n)), Prime(n))
    }
    let a = Tensor::from_vec((Seq.of(2), Prime(Seq).of(2)), vec![1.0, 2.0, 3.0, 4.0]).unwrap();
    assert_eq!(held(&row_sums(&a.shard(&mesh(), Seq.over(Y)))), [[3.0], [7.0], [3.0], [7.0]]);
    assert_eq!(values(&square(&a)), [7.0, 10.0, 15.0, 22.0]);
}
