//! Reductions, contractions and arithmetic: the right dimensions, and the same bits on any mesh.

use isoshard::prelude::*;
use isoshard::{Array, Key};

use crate::support::*;

#[test]
fn reductions_pick_axes_by_name() {
    strictly(|_| {
        let x = counting().shard(&mesh(), (Batch.over(X), Embed.over(Y)));
        let sums: Tensor<Sharded<Embed, Y>> = x.sum(Batch);
        assert_eq!(held(&sums), [[12.0], [16.0], [12.0], [16.0]]);
        assert_eq!(values(&x.mean(Embed)), [0.5, 2.5, 4.5, 6.5]);
        assert_eq!(values(&x.max(Batch)), [6.0, 7.0]);
        assert_eq!(values(&x.min(Embed.over(Y))), [0.0, 2.0, 4.0, 6.0]);
        assert_eq!(held(&x.sum((Embed, Batch))), [[28.0]; 4]);
        assert_eq!(held(&x.sum(())), held(&x));
    });
}

#[test]
fn an_empty_axis_sums_to_zero_and_has_no_maximum() {
    let x = Tensor::ones((Batch.of(0), Embed.of(2)));
    assert_eq!(values(&x.sum(Batch)), [0.0, 0.0]);
    assert_eq!(panic_message(|| x.max(Batch)), "max: `Batch` is empty: [Batch: 0, Embed: 2]");
    assert!(values(&x.min(Embed)).is_empty());
}

#[test]
fn dot_contracts_batches_and_multiplies_out() {
    let x = counting();
    let weight = Tensor::from_vec((Hidden.of(2), Embed.of(2)), vec![1.0, 10.0, -1.0, 0.0]).unwrap();
    let product: Tensor<(Batch, Hidden)> = x.dot(&weight, Embed);
    assert_eq!(values(&product), [10.0, 0.0, 32.0, -2.0, 54.0, -4.0, 76.0, -6.0]);

    let batched: Tensor<Batch> = x.dot(&x.transpose((Embed, Batch)), Embed);
    assert_eq!(values(&batched), [1.0, 13.0, 41.0, 85.0]);

    let outer: Tensor<(Embed, Hidden)> = x.sum(Batch).dot(&weight.sum(Embed), ());
    assert_eq!(values(&outer), [132.0, -12.0, 176.0, -16.0]);
}

#[test]
fn contracted_axes_nest_in_the_order_of_the_left_operand() {
    let a = Tensor::normal(Key::new(0), (Head.of(5), Batch.of(3), Dim.of(70)));
    let b = Tensor::normal(Key::new(1), (Dim.of(70), Embed.of(4), Head.of(5)));
    let expected = Array::einsum("hbd,deh->be", &[a.as_array(), b.as_array()]).unwrap();
    let expected = expected.to_vec::<f32>().unwrap();
    assert_eq!(values(&a.dot(&b, (Head, Dim))), expected);
    assert_eq!(values(&a.dot(&b, (Dim, Head))), expected);
    assert_ne!(values(&a.transpose((Dim, Batch, Head)).dot(&b, (Head, Dim))), expected);
}

#[test]
fn dot_has_the_same_bits_on_any_mesh_without_gathering() {
    strictly(|runtime| {
        let x = Tensor::normal(Key::new(0), (Batch.of(9), Embed.of(333)));
        let weight = Tensor::normal(Key::new(1), (Embed.of(333), Hidden.of(10)));
        let expected = x.dot(&weight, Embed).fingerprint().unwrap();
        let operands = (x, weight);
        for (rows, columns) in [(1, 1), (2, 2), (3, 5), (7, 2)] {
            let mesh = Mesh::new((X.of(rows), Y.of(columns))).unwrap();

            let (x, weight) = operands.shard(&mesh, (Batch.over(X), Hidden.over(Y)));
            x.wait().and(weight.wait()).unwrap();
            let (tiled, bytes) = copying(runtime, || x.dot(&weight, Embed));
            assert_eq!((tiled.fingerprint().unwrap(), bytes), (expected, 0));
            assert_eq!(held(&tiled)[0].len(), 9_usize.div_ceil(rows) * 10_usize.div_ceil(columns));

            let (x, weight) = operands.shard(&mesh, (Batch.over(X), Embed.over(Y)));
            let reduced: Tensor<(Sharded<Batch, X>, Hidden)> = x.dot(&weight, Embed);
            assert_eq!(reduced.fingerprint().unwrap(), expected);
            assert_eq!(held(&reduced)[0].len(), 9_usize.div_ceil(rows) * 10);

            let (x, weight) = operands.shard(&mesh, Embed.over((Y, X)));
            assert_eq!(x.dot(&weight, Embed).fingerprint().unwrap(), expected);
        }
    });
}

#[test]
fn arithmetic_pairs_axes_by_name() {
    let x = counting();
    let row = Tensor::from_vec(Embed.of(2), vec![1.0, 2.0]).unwrap();
    let column = Tensor::from_vec(Batch.of(4), vec![1.0, 2.0, 4.0, 8.0]).unwrap();
    assert_eq!(values(&(&x + &row)), [1.0, 3.0, 3.0, 5.0, 5.0, 7.0, 7.0, 9.0]);
    assert_eq!(values(&(&x / &column)), [0.0, 1.0, 1.0, 1.5, 1.0, 1.25, 0.75, 0.875]);
    assert_eq!(values(&x.maximum(&column)), [1.0, 1.0, 2.0, 3.0, 4.0, 5.0, 8.0, 8.0]);
    assert_eq!(values(&row.minimum(&x)), [0.0, 1.0, 1.0, 2.0, 1.0, 2.0, 1.0, 2.0]);

    let smaller_first: Tensor<(Batch, Embed)> = column - &x;
    assert_eq!(values(&smaller_first), [1.0, 0.0, 0.0, -1.0, 0.0, -1.0, 2.0, 1.0]);
    let left_order: Tensor<(Embed, Batch)> = x.transpose((Embed, Batch)) * x;
    assert_eq!(values(&left_order), [0.0, 4.0, 16.0, 36.0, 1.0, 9.0, 25.0, 49.0]);
}

#[test]
fn arithmetic_reaches_rank_six() {
    let sizes = (Seq.of(1), Embed.of(2), Head.of(1), Dim.of(1), Batch.of(4), Hidden.of(1));
    let x: Tensor<(Seq, Embed, Head, Dim, Batch, Hidden)> = counting() * Tensor::ones(sizes);
    assert_eq!(values(&x), [0.0, 2.0, 4.0, 6.0, 1.0, 3.0, 5.0, 7.0]);
}

#[test]
fn scalars_go_on_either_side() {
    let x = Tensor::from_vec(Batch.of(2), vec![-4.0_f32, 0.25]).unwrap();
    assert_eq!(values(&((&x + 1.0) * 2.0 - 0.5)), [-6.5, 2.0]);
    assert_eq!(values(&(2.0 * (1.0 - &x))), [10.0, 1.5]);
    assert_eq!(values(&(1.0 + 1.0 / &x)), [0.75, 5.0]);
    assert_eq!(values(&(x.cast::<f64>() / 0.1)), [-4.0 / 0.1, 0.25 / 0.1]);
    assert_eq!(values(&-&x), [4.0, -0.25]);
    assert_eq!(values(&-x.abs().sqrt()), [-2.0, -0.5]);
    assert_eq!(values(&x.square()), [16.0, 0.0625]);
}

#[test]
fn work_along_unsharded_axes_stays_on_each_device() {
    strictly(|runtime| {
        let (x, bias) = (counting(), Tensor::ones(Embed.of(2))).shard(&mesh(), Batch.over((X, Y)));
        x.wait().and(bias.wait()).unwrap();
        let (y, bytes) = copying(runtime, || {
            let y = (&bias + &x - x.mean(Embed)) * x.max(Embed);
            y.transpose((Embed, Batch)).rename(Batch, Seq)
        });
        let y: Tensor<(Embed, Sharded<Seq, (X, Y)>)> = y;
        assert_eq!(held(&y), [[0.5, 1.5], [1.5, 4.5], [2.5, 7.5], [3.5, 10.5]]);
        assert_eq!(bytes, 0);
    });
}

#[test]
fn sizes_that_differ_panic_at_the_caller() {
    let (x, short) = (counting(), Tensor::zeros(Batch.of(3)));
    assert_eq!(
        panic_message(|| &x + &short),
        "add: `Batch` differs in size: [Batch: 4, Embed: 2] and [Batch: 3]"
    );
    assert!(panic_message(|| short.dot(&x, Batch)).starts_with("dot: `Batch` differs in size"));
    // An array would stretch an axis of size one.
    let one = Tensor::zeros(Embed.of(1));
    assert!(panic_message(|| x.maximum(&one)).starts_with("maximum: `Embed` differs in size"));
}

#[test]
fn an_assignment_changes_no_clone() {
    let before = counting().shard(&mesh(), Batch.over(X));
    let (mut x, mut array) = (before.clone(), before.as_array().clone());
    x += &before;
    x -= Tensor::from_slice(Embed.of(2), &[0.0, 1.0]).unwrap();
    x *= 0.5;
    array /= 2.0;
    assert_eq!(values(&x), [0.0, 0.5, 2.0, 2.5, 4.0, 4.5, 6.0, 6.5]);
    assert_eq!(array.at(0, -1).to_vec(), Ok(vec![3.0_f32, 3.5]));
    assert_eq!(values(&before), values(&counting()));
}

#[test]
fn an_iterator_is_summed_from_left_to_right() {
    let terms = [1.0_f32, 1e8, -1e8, 2.0].map(|value| Tensor::full(Embed.of(2), value));
    assert_eq!(values(&terms.iter().sum::<Tensor<Embed>>()), [2.0, 2.0]);
    let arrays = terms.iter().map(Tensor::as_array);
    assert_eq!(arrays.sum::<isoshard::Array>().to_vec(), Ok(vec![2.0_f32, 2.0]));
    let refusal = |terms: &[Tensor<Embed>]| {
        let sum = std::panic::AssertUnwindSafe(|| terms.iter().sum::<Tensor<Embed>>());
        *std::panic::catch_unwind(sum).unwrap_err().downcast::<String>().unwrap()
    };
    assert!(refusal(&[]).contains("no term"));
    // An array would stretch an axis of size one.
    assert!(refusal(&[1, 2].map(|len| Tensor::zeros(Embed.of(len)))).contains("differs in size"));
}

#[test]
fn each_reduction_has_a_form_for_all_axes() {
    let (x, all) = (counting().shard(&mesh(), Batch.over(X)) + 1.0, (Batch, Embed));
    let found = [x.prod_all(), x.var_all(), x.nanmean_all(), x.logsumexp_all()];
    let expected = [x.prod(all), x.var(all), x.nanmean(all), x.logsumexp(all)];
    assert_eq!(found.map(|it| it.item()), expected.map(|it| it.item()));
    let is_large = x.greater(7.0);
    assert_eq!([is_large.any_true().item(), is_large.all_true().item()], [Ok(true), Ok(false)]);
}

#[test]
fn a_preview_shows_the_edges() {
    let x = Tensor::from_fn((Batch.of(9), Embed.of(2)), |[row, column]| (row * column) as i8);
    let shown = "[[0, 0],\n [0, 1],\n [0, 2],\n ...,\n [0, 6],\n [0, 7],\n [0, 8]]";
    assert_eq!(x.shard(&mesh(), Batch.over(X)).preview().unwrap(), shown);
    assert_eq!(Tensor::full((), true).preview().unwrap(), "true");
    assert_eq!(Tensor::full(Batch.of(2), isoshard::bf16::ONE).preview().unwrap(), "[1.0, 1.0]");
    assert_eq!(Tensor::zeros((Batch.of(2), Embed.of(0))).preview().unwrap(), "[[],\n []]");
}
