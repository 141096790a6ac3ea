use isoshard::prelude::*;
axes!(Batch, Hidden);
#[derive(Tree)]
struct M<H = Hidden> { w: Tensor<H> }
fn step<B: Named<Batch>, H: Named<Hidden>>(m: &M<H>, x: &Tensor<(B, H)>, r: f32) -> (Tensor<()>, M<H>) {
    let (l, g) = value_and_grad(m, |p| x.dot(&p.w, Hidden).square().mean(Batch));
    (l, m.zip_map(&g, |w, g| w - g * f64::from(r)))
}
#[test]
fn t() {
    let mut m = M { w: Tensor::ones(Hidden.of(3)) };
    let x = Tensor::ones((Batch.of(2), Hidden.of(3)));
    let step = jit(step);
    for _ in 0..3 { (_, m) = step.call(&m, &x, 0.1); }
    let f = jit(|x: Tensor<Hidden>| x.square());
    let _ = f.call(m.w).to_vec();
}
