//! Three programs that show the typed interface, each run whole and sharded.

use isoshard::Key;
use isoshard::prelude::*;

use crate::compare::bits;

axes!(Batch, Feature, Pixel, Class, Seq, Source, Embed, Head, Dim, Hidden);
mesh_axes!(X, Data, Model);

#[test]
fn shard_reduce_gather() -> Result<(), Error> {
    let values = (0..32).map(|i| i as f32).collect();
    let data = Tensor::from_vec((Batch.of(8), Feature.of(4)), values)?;

    let mesh = Mesh::new(X.of(4))?;
    let sharded: Tensor<(Sharded<Batch, X>, Feature)> = data.shard(&mesh, Batch.over(X));

    let total: Tensor<Feature> = sharded.sum(Batch);
    let gathered: Tensor<(Batch, Feature)> = sharded.unshard(Batch);
    let shown = format!("{sharded} {total} {gathered}");
    assert_eq!(shown, "[Batch@X: 8, Feature: 4] [Feature: 4] [Batch: 8, Feature: 4]");
    assert_eq!((total.to_vec()?, bits(&gathered)), (vec![112.0, 120.0, 128.0, 136.0], bits(&data)));
    Ok(())
}

#[derive(Tree)]
struct Mlp<H = Hidden> {
    w1: Tensor<(Pixel, H)>,
    b1: Tensor<H>,
    w2: Tensor<(H, Class)>,
}

fn step<B: Named<Batch>, H: Named<Hidden>>(
    mlp: &Mlp<H>,
    x: &Tensor<(B, Pixel)>,
    y: &Tensor<(B, Class)>,
) -> (Tensor<()>, Mlp<H>) {
    let (loss, grads) = value_and_grad(mlp, |p| {
        let hidden = (x.dot(&p.w1, Pixel) + &p.b1).relu();
        (hidden.dot(&p.w2, Hidden) - y).square().mean((Batch, Class))
    });
    (loss, mlp.zip_map(&grads, |w, g| w - g * 0.01))
}

#[test]
fn an_mlp_training_step() -> Result<(), Error> {
    let (batch, pixel, hidden, class) = (Batch.of(16), Pixel.of(28), Hidden.of(70), Class.of(10));
    let x = Tensor::normal(Key::new(0), (batch, pixel));
    let y = Tensor::normal(Key::new(1), (batch, class));
    let mlp = Mlp {
        w1: Tensor::normal(Key::new(2), (pixel, hidden)) * 0.2,
        b1: Tensor::zeros(hidden),
        w2: Tensor::zeros((hidden, class)),
    };
    let (first, mlp) = step(&mlp, &x, &y); // one device
    let expected = (0..10).fold(step(&mlp, &x, &y), |(_, mlp), _| step(&mlp, &x, &y));

    let mesh = Mesh::new((Data.of(2), Model.of(4)))?;
    let (x, y) = (x, y).shard(&mesh, Batch.over(Data));
    let (_, mlp) = step(&mlp, &x, &y); // data parallel

    let mut mlp = mlp.shard(&mesh, Hidden.over(Model)); // and tensor parallel
    let step = jit(step);
    for _ in 0..10 {
        (_, mlp) = step.call(&mlp, &x, &y);
    }
    assert_eq!(mlp.w1.to_string(), "[Pixel: 28, Hidden@Model: 70]");
    assert_eq!((bits(&mlp), step.traces()), (bits(&expected.1), 1));
    assert!(expected.0.item()? < first.item()?);
    Ok(())
}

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

#[derive(Tree)]
struct Norm {
    gain: Tensor<Embed>,
    bias: Tensor<Embed>,
}

impl Norm {
    fn apply<S: Has<Embed>>(&self, x: &Tensor<S>) -> Tensor<S> {
        let x = x - x.mean(Embed);
        &x / (x.square().mean(Embed) + 1e-5).sqrt() * &self.gain + &self.bias
    }
}

#[derive(Tree)]
struct Block<H: Named<Head> = Head, F: Named<Hidden> = Hidden> {
    norm1: Norm,
    query: Linear<Embed, (H, Dim)>,
    key: Linear<Embed, (H, Dim)>,
    value: Linear<Embed, (H, Dim)>,
    out: Linear<(H, Dim), Embed>,
    norm2: Norm,
    up: Linear<Embed, F>,
    down: Linear<F, Embed>,
}

impl<H: Named<Head>, F: Named<Hidden>> Block<H, F> {
    fn apply<B: Named<Batch>>(&self, x: &Tensor<(B, Seq, Embed)>) -> Tensor<(B, Seq, Embed)> {
        let h = self.norm1.apply(x);
        let q = self.query.apply(&h);
        let k = self.key.apply(&h).rename(Seq, Source);
        let v = self.value.apply(&h).rename(Seq, Source);
        let scores = q.dot(&k, Dim) / (q.size(Dim) as f32).sqrt();
        let weights = scores.tril(Seq, Source, f32::NEG_INFINITY).softmax(Source);
        let x = x + self.out.apply(&weights.dot(&v, Source)); // an all-reduce if `H` is sharded
        let h = self.up.apply(&self.norm2.apply(&x)).gelu();
        x + self.down.apply(&h) // an all-reduce if `F` is sharded
    }
}

fn init() -> Block {
    macro_rules! linear {
        ($weight:expr, $bias:expr) => {
            Linear { weight: Tensor::zeros($weight), bias: Tensor::zeros($bias) }
        };
    }
    let (embed, head, dim, hidden) = (Embed.of(12), Head.of(4), Dim.of(3), Hidden.of(48));
    let norm = || Norm { gain: Tensor::zeros(embed), bias: Tensor::zeros(embed) };
    let zeros = Block {
        norm1: norm(),
        query: linear!((embed, head, dim), (head, dim)),
        key: linear!((embed, head, dim), (head, dim)),
        value: linear!((embed, head, dim), (head, dim)),
        out: linear!((head, dim, embed), embed),
        norm2: norm(),
        up: linear!((embed, hidden), hidden),
        down: linear!((hidden, embed), embed),
    };
    zeros.unravel((Tensor::normal(Key::new(0), Feature.of(zeros.ravel().len())) * 0.3).as_array())
}

#[test]
fn a_tensor_parallel_transformer_block() -> Result<(), Error> {
    let block = init();
    let x = Tensor::normal(Key::new(1), (Batch.of(4), Seq.of(6), Embed.of(12)));
    let y = block.apply(&x); // one device
    let expected = grad(&block, |block| block.apply(&x).mean((Batch, Seq, Embed)));
    assert!(expected.query.weight.abs().min_all().item()? > 0.0);

    let mesh = Mesh::new((Data.of(2), Model.of(4)))?;
    let x = x.shard(&mesh, Batch.over(Data));
    assert_eq!(bits(&block.apply(&x)), bits(&y)); // data parallel

    let block = block.shard(&mesh, (Head.over(Model), Hidden.over(Model)));
    let grads = grad(&block, |block| block.apply(&x).mean((Batch, Seq, Embed)));
    assert_eq!(grads.query.weight.to_string(), "[Embed: 12, Head@Model: 4, Dim: 3]");
    assert_eq!(bits(&grads), bits(&expected));
    Ok(())
}
