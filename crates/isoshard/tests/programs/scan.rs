//! Scans against loops, and stacks of trees.

use isoshard::prelude::*;
use isoshard::{Array, Key};

use crate::compare::{bits, layouts, numbers};
use crate::derivatives::{Net, examples};
use crate::support::*;

fn nets() -> Vec<Net> {
    [1.0, -0.5, 0.25].map(|factor| Net::random().map_leaves(|leaf| leaf * factor)).into()
}

#[test]
fn a_stack_gives_its_trees_back() {
    let trees: Vec<_> = nets().shard(&mesh(), Hidden.over(Y));
    let stack = Stacked::new(Seq, &trees).shard(&mesh(), Seq.over(X));
    assert_eq!((stack.size(), bits(&stack.get(2))), (3, bits(&trees[2])));
    assert_eq!(
        (bits(&stack.unstack()), layouts(&stack.unstack())),
        (bits(&trees), layouts(&trees))
    );

    assert_eq!(panic_message(|| stack.get(3)), "get: there is no tree 3 among 3");
    let message = panic_message(|| Stacked::new(Hidden, &trees));
    assert_eq!(message, "stack at `up`: `Hidden` would be there twice");
    let message = panic_message(|| Stacked::new(Seq, &[1, 2].map(|n| Tensor::ones(Dim.of(n)))));
    assert!(message.starts_with("stack: float32[1]"), "{message}");
}

#[test]
fn a_scan_over_stacked_layers_has_the_bits_of_a_loop() {
    type Hiddens<B> = Tensor<(B, Embed)>;
    fn layer<B: Named<Batch>, H: Named<Hidden>>(x: Hiddens<B>, net: &Net<H>) -> Hiddens<B> {
        x.dot(&net.up, Embed).tanh().dot(&(&net.up * &net.gains[0]), Hidden) + x
    }
    let expected = value_and_grad(nets(), |nets| nets.iter().fold(examples(), layer).mean_all());

    let stack = Stacked::new(Seq, &nets());
    let (stack, x) = (stack, examples()).shard(&mesh(), (Batch.over(X), Hidden.over(Y)));
    let loss = |stack: &Stacked<Seq, Net<Sharded<Hidden, Y>>>| {
        scan(Seq, &x, stack, |x, net| (layer(x, net), ())).0.mean_all()
    };
    for (loss, gradients) in
        [value_and_grad(&stack, loss), jit(|stack: &_| value_and_grad(stack, loss)).call(&stack)]
    {
        assert_eq!(layouts(&gradients), layouts(&stack));
        assert_eq!(bits(&(loss, gradients.unstack())), bits(&expected));
    }
}

#[test]
fn outputs_are_split_like_the_scanned_axis() {
    let x = counting().transpose((Embed, Batch)).shard(&mesh(), (Batch.over(X), Embed.over(Y)));
    let start = (x.sum(Batch).zeros_like(), Tensor::full((), 0_u32));
    let ((last, count), sums) = scan(Batch, start, &x, |(sum, count), x| {
        let sum = sum + x;
        ((sum.clone(), count + 1), sum)
    });
    let sums: Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)> = sums;
    assert_eq!(held(&sums), [[0.0, 2.0], [1.0, 4.0], [6.0, 12.0], [9.0, 16.0]]);
    assert_eq!(numbers(&(last, count)), [12.0, 16.0, 4.0]);
}

#[test]
fn arrays_empty_axes_and_other_transforms() {
    let horner = |x: &Array| scan(-1, x.sum(-1).zeros_like(), x, |sum, x| (sum * 10.0 + x, ())).0;
    assert_eq!(numbers(&horner(counting().as_array())), [1.0, 23.0, 45.0, 67.0]);
    assert_eq!(numbers(&vmap(1, counting().as_array(), horner)), [246.0, 1357.0]);

    let none = Tensor::normal(Key::new(0), (Seq.of(0), Dim.of(2)));
    let (last, outputs) = scan(Seq, Tensor::ones(()), &none, |c, x| (c * x.sum(Dim), x.clone()));
    assert_eq!((numbers(&last), outputs.to_string()), (vec![1.0], "[Seq: 0, Dim: 2]".into()));
}

#[test]
fn a_carry_that_changes_panics() {
    let x = counting();
    let message = panic_message(|| scan(Batch, 0, &x, |count, _| (count + 1, ())));
    assert_eq!(message, "scan: the function changed the carry, and the trees differ: 0 and 1");
    let message =
        panic_message(|| scan(Batch, Tensor::ones(Embed.of(1)), &x, |_, x| (x.clone(), ())));
    assert!(message.contains("the trees differ: float32[1]"), "{message}");
}
