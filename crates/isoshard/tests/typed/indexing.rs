//! Lookups, slices at offsets, and order.

use isoshard::prelude::*;

use crate::support::*;

axes!(Vocab, Past);

#[test]
fn the_axes_of_the_indices_take_the_place_of_the_one_looked_up() {
    fn embed<V: Named<Vocab>, B: Named<Batch>>(
        table: &Tensor<(V, Embed)>,
        tokens: &Tensor<(B, Seq), u16>,
    ) -> Tensor<(B, Seq, Embed)> {
        table.take(Vocab, tokens)
    }
    let table = counting().rename(Batch, Vocab);
    let tokens = Tensor::from_vec((Batch.of(2), Seq.of(1)), vec![3, 1]).unwrap();
    strictly(|_| {
        let table = table.shard(&mesh(), Vocab.over(X));
        let tokens = tokens.shard(&mesh(), Batch.over(X));
        let rows = embed(&table, &tokens);
        assert_eq!(held(&rows), [[6.0, 7.0], [6.0, 7.0], [2.0, 3.0], [2.0, 3.0]]);
        let counts = grad(&table, |table| embed(table, &tokens).sum_all());
        assert_eq!(held(&counts), [[0.0, 0.0, 1.0, 1.0]; 4]);
        assert_eq!(
            values(&table.scatter(Vocab, &tokens, &-&rows))[2..],
            [-2.0, -3.0, 4.0, 5.0, -6.0, -7.0]
        );

        let some: Tensor<(Vocab, Embed)> = table.take_list(Vocab, &[2]);
        assert_eq!(held(&some), [[4.0, 5.0]; 4]);
        let hot: Tensor<(Sharded<Batch, X>, Seq, Vocab), bool> = tokens.one_hot(Vocab.of(4));
        assert_eq!(held(&hot)[2], [false, true, false, false]);
    });
}

#[test]
fn common_axes_are_batch_axes_in_any_order() {
    let x = counting().shard(&mesh(), (Batch.over(X), Embed.over(Y)));
    let at = Tensor::from_fn((Seq.of(2), Batch.of(4)), |[seq, row]| ((seq + row) % 2) as i64);
    let taken: Tensor<(Sharded<Batch, X>, Seq)> = x.take(Embed, &at.shard(&mesh(), Batch.over(X)));
    assert_eq!(values(&taken), [0.0, 1.0, 3.0, 2.0, 4.0, 5.0, 7.0, 6.0]);

    let offsets = Tensor::from_vec(Embed.of(2), vec![2, 0]).unwrap().shard(&mesh(), Embed.over(Y));
    let slices: Tensor<(Batch, Sharded<Embed, Y>)> = x.slice_at(Batch, &offsets, 2);
    assert_eq!(held(&slices), [[4.0, 6.0], [1.0, 3.0], [4.0, 6.0], [1.0, 3.0]]);
    let negated = x.update_slice_at(Batch, &offsets, &-slices);
    assert_eq!(values(&negated), [0.0, -1.0, 2.0, -3.0, -4.0, 5.0, -6.0, 7.0]);
}

#[test]
fn order_keeps_the_sharding_that_its_type_says() {
    strictly(|_| {
        let x = counting().shard(&mesh(), (Batch.over(X), Embed.over(Y)));
        assert_eq!(held(&x.cumsum(Batch)), [[0.0, 2.0], [1.0, 4.0], [6.0, 12.0], [9.0, 16.0]]);
        assert_eq!(
            held(&x.sort_descending(Batch)),
            [[6.0, 4.0], [7.0, 5.0], [2.0, 0.0], [3.0, 1.0]]
        );
        let (best, at): (Tensor<(Batch, Sharded<Embed, Y>)>, _) = x.top_k(Batch, 1);
        assert_eq!(
            (held(&best).concat(), held(&at).concat()),
            (vec![6.0, 7.0, 6.0, 7.0], vec![3; 4])
        );
        assert_eq!(held(&x.median(Batch)), [[3.0], [4.0], [3.0], [4.0]]);
        assert_eq!(held(&x.quantile_all(0.25)), [[1.75]; 4]);
        let deep = Tensor::from_fn((Batch.of(4), Seq.of(3), Embed.of(2)), |[_, seq, _]| seq as f32);
        let deep = deep.shard(&mesh(), (Seq.over(X), Embed.over(Y)));
        assert_eq!(held(&deep.nanmedian((Batch, Seq))), [[1.0]; 4]);
        assert_eq!(held(&deep.median((Embed, Batch))).concat(), [0.0, 1.0, 0.0, 1.0, 2.0, 2.0]);
    });
}

#[test]
fn what_does_not_fit_is_named_at_the_callers_line() {
    let (x, at) = (counting(), Tensor::full(Batch.of(3), 0));
    assert_eq!(
        panic_message(|| x.take(Embed, &at)),
        "take: `Batch` differs in size: [Batch: 4, Embed: 2] and [Batch: 3]"
    );
    let elsewhere = at.shard(&Mesh::new(X.of(3)).unwrap(), Batch.over(X));
    let message = panic_message(|| x.shard(&mesh(), Embed.over(Y)).take(Batch, &elsewhere));
    assert!(message.contains("on X=2,Y=2 and [Batch@X: 3] as P('X') on X=3"), "{message}");
    assert_eq!(
        panic_message(|| x.slice_at(Embed, &Tensor::full((), 0), 3)),
        "slice_at: a slice of length 3 exceeds `Embed`: [Batch: 4, Embed: 2]"
    );
    assert_eq!(
        panic_message(|| x.top_k(Embed, 3)),
        "top_k: `Embed` has fewer than 3 elements: [Batch: 4, Embed: 2]"
    );
}

type Heads<H> = Tensor<(H, Seq, Dim)>;
type Cache<H, P> = (Tensor<(H, P, Dim)>, Tensor<(H, P, Dim)>);

#[test]
fn cached_decoding_gives_the_logits_of_a_prefill() {
    const LEN: usize = 70;
    let random = |seed: u64| isoshard::Key::new(seed);
    let table = Tensor::normal(random(0), (Vocab.of(11), Embed.of(6)));
    let projections =
        [1, 2, 3, 4].map(|seed| Tensor::normal(random(seed), (Head.of(2), Dim.of(4), Embed.of(6))));
    let tokens = Tensor::from_fn(Seq.of(LEN), |[place]| (place * place % 11) as u32);

    let [q, k, v]: [Heads<Head>; 3] = [0, 1, 2].map(|n| {
        table.take(Vocab, &tokens).dot(&projections[n], Embed).transpose((Head, Seq, Dim))
    });
    let attended = q.causal_attention(&k, &v, (Seq, Dim));
    let prefill = attended.dot(&projections[3], (Head, Dim)).dot(&table, Embed);

    // The cache is longer than the text, and split along its positions.
    let table = table.shard(&mesh(), Vocab.over(X));
    let projections = projections.map(|weight| weight.shard(&mesh(), Head.over(Y)));
    let empty = || {
        let zeros = Tensor::zeros((Head.of(2), Past.of(LEN + 9), Dim.of(4)));
        zeros.shard(&mesh(), (Head.over(Y), Past.over(X)))
    };
    let places =
        Tensor::from_fn(Past.of(LEN + 9), |[place]| place as u32).shard(&mesh(), Past.over(X));
    let step =
        jit(|(keys, values): Cache<Sharded<Head, Y>, Sharded<Past, X>>, at: Tensor<(), u32>| {
            let x = table.take(Vocab, &tokens.slice_at(Seq, &at, 1));
            let [q, k, v]: [Heads<Sharded<Head, Y>>; 3] =
                [0, 1, 2].map(|n| x.dot(&projections[n], Embed).transpose((Head, Seq, Dim)));
            let keys = keys.update_slice_at(Past, &at, &k.rename(Seq, Past));
            let values = values.update_slice_at(Past, &at, &v.rename(Seq, Past));
            let scores = places.less_equal(&at).select(q.dot(&keys, Dim) / 2.0, f32::NEG_INFINITY);
            let attended = scores.softmax(Past).dot(&values, Past);
            (attended.dot(&projections[3], (Head, Dim)).dot(&table, Embed), (keys, values))
        });
    let (mut cache, mut decoded) = ((empty(), empty()), Vec::new());
    for at in 0..LEN as u32 {
        let logits;
        (logits, cache) = step.call(cache, Tensor::full((), at));
        decoded.extend(values(&logits).into_iter().map(f32::to_bits));
    }
    assert!(values(&prefill).into_iter().map(f32::to_bits).eq(decoded));
    assert_eq!(step.traces(), 1);
}
