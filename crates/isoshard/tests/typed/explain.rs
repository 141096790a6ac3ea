//! `explain`, and the forms of arguments that a traced function can take.

use isoshard::prelude::*;

use crate::support::*;

#[derive(Tree)]
struct Pair<B: Axis> {
    left: Tensor<B>,
    right: Tensor<B>,
}

/// A tensor that takes `4 * size` bytes to gather.
fn halves(size: usize) -> Tensor<Sharded<Batch, X>> {
    Tensor::ones(Mesh::new(X.of(2)).unwrap().layout(Batch.over(X).of(size)))
}

#[test]
fn the_plan_counts_the_bytes_that_running_copies() {
    strictly(|runtime| {
        let x = Tensor::ones(mesh().layout((Batch.over(X).of(256), Embed.over(Y).of(6))));
        let f = |x: &Tensor<(Sharded<Batch, X>, Sharded<Embed, Y>)>| x.sum(Batch).unshard(Embed);
        let planned = explain(&x, f).unwrap().bytes_moved();
        assert_eq!(runtime.bytes_copied(), 0);
        assert!(planned > 0);
        assert_eq!(copying(runtime, || f(&x)).1, planned);
    });
}

#[test]
fn each_argument_arrives_as_it_was_passed() {
    let pair = Pair { left: halves(2), right: halves(4) };
    let list = vec![halves(8)];
    let arguments = (&pair, halves(16), (&list, Some(halves(32))), 3_usize);
    let plan = explain(arguments, |(pair, owned, (list, optional), count)| {
        let (pair, list): (&Pair<_>, &Vec<_>) = (pair, list);
        let (owned, optional): (Tensor<_>, Option<_>) = (owned, optional);
        assert_eq!((pair.left.size(Batch), owned.size(Batch), count), (2, 16, 3));
        (pair.right.unshard(Batch), list.unshard(Batch), optional.unshard(Batch))
    });
    assert_eq!(plan.unwrap().bytes_moved(), 4 * (4 + 8 + 32));
    assert_eq!(explain(pair, |pair| pair.unshard(Batch)).unwrap().bytes_moved(), 4 * (2 + 4));
    assert_eq!(explain((), |()| ()).unwrap().bytes_moved(), 0);
}

#[test]
fn stand_ins_have_no_values() {
    let mut read = None;
    explain(halves(2), |x| read = Some(x.to_vec())).unwrap();
    assert!(read.unwrap().is_err());
}
