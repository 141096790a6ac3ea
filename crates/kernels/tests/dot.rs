//! The tuned product against a naive one, bit for bit, on every instruction set.

use bytemuck::cast_slice;
use isoshard_kernels::tree::{LEAF, merges, nodes};
use isoshard_kernels::{Carry, Float, Isa, View, ViewMut, dot, for_each_index};
use rand::prelude::*;

fn tree<T: Float>(mut level: Vec<T>) -> T {
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair[1..].iter().fold(pair[0], |a, &b| a + b)).collect();
    }
    level.first().copied().unwrap_or(T::ZERO)
}

/// The sum over all axes of two views.
fn naive<T: Float>(a: &View<T>, b: &View<T>) -> T {
    let len = a.shape()[0];
    if a.shape().len() > 1 {
        return tree((0..len).map(|k| naive(&a.clone().at(0, k), &b.clone().at(0, k))).collect());
    }
    let leaf = |start| {
        (start..len.min(start + LEAF)).fold(T::ZERO, |sum, k| a.get(&[k]).fma(b.get(&[k]), sum))
    };
    tree((0..len).step_by(LEAF).map(leaf).collect())
}

/// An array over some axes of a space, stored in a random order and with a margin.
struct Stored<T> {
    values: Vec<T>,
    axes: Vec<usize>,
    margin: usize,
}

impl<T: Float + From<f32>> Stored<T> {
    fn new(rng: &mut SmallRng, space: &[usize], mut axes: Vec<usize>) -> Self {
        if rng.random() {
            axes.shuffle(rng);
        }
        let margin = rng.random_range(0..3) / 2;
        let len = axes.iter().map(|&axis| space[axis] + margin).product();
        let mut values: Vec<T> =
            (0..len).map(|_| T::from(rng.random::<f32>() - 0.5) / T::from(0.3)).collect();
        if rng.random_bool(0.1) {
            for special in [f32::INFINITY, -f32::NAN, -0.0, 1e-42] {
                values.choose_mut(rng).into_iter().for_each(|value| *value = special.into());
            }
        }
        Stored { values, axes, margin }
    }

    fn shape(&self, space: &[usize]) -> Vec<usize> {
        self.axes.iter().map(|&axis| space[axis] + self.margin).collect()
    }

    fn view(&self, space: &[usize]) -> View<'_, T> {
        let mut view = View::new(&self.values, &self.shape(space));
        for (dim, &axis) in self.axes.iter().enumerate() {
            view = view.narrow(dim, 0..space[axis]);
        }
        view.spread(&self.axes.iter().copied().map(Some).collect::<Vec<_>>(), space)
    }
}

fn slabs<'a, T: Float>(rng: &mut SmallRng, view: &View<'a, T>) -> Vec<View<'a, T>> {
    let last = view.shape().len() - 1;
    let len = view.shape()[last];
    let mut cuts: Vec<_> =
        (0..rng.random_range(0..6) / 2).map(|_| rng.random_range(0..=len)).collect();
    cuts.extend([0, len]);
    cuts.sort();
    cuts.windows(2).map(|cut| view.clone().narrow(last, cut[0]..cut[1])).collect()
}

fn run<T: Float>(
    isa: Isa,
    a: &[View<T>],
    b: &[View<T>],
    carry: Option<&Carry<T>>,
    shape: &[usize],
) -> Vec<T> {
    let mut out = vec![T::NAN; shape.iter().product()];
    dot(isa, a, b, carry, ViewMut::new(&mut out, shape));
    out
}

/// `kept` has a length for each axis of the result, and a letter: `l`eft, `r`ight or `b`oth.
fn check<T: Float + From<f32>>(rng: &mut SmallRng, kept: &[(char, usize)], terms: &[usize]) {
    let shape: Vec<_> = kept.iter().map(|axis| axis.1).collect();
    let space = [&shape, terms].concat();
    let without = |side| {
        (0..space.len()).filter(|&i| kept.get(i).is_none_or(|axis| axis.0 != side)).collect()
    };
    let (a, b) =
        (Stored::<T>::new(rng, &space, without('r')), Stored::<T>::new(rng, &space, without('l')));
    let (a, b) = (a.view(&space), b.view(&space));
    let mut expected = Vec::new();
    for_each_index(&shape, |index| {
        let [a, b] = [&a, &b].map(|view| index.iter().fold(view.clone(), |view, &i| view.at(0, i)));
        expected.push(naive(&a, &b).root());
    });
    let assert_same = |actual: Vec<T>, how: &str| {
        assert!(
            cast_slice::<T, u8>(&actual) == cast_slice::<T, u8>(&expected),
            "{how}: {kept:?} {terms:?}"
        );
    };
    for isa in Isa::available() {
        assert_same(run(isa, &slabs(rng, &a), &slabs(rng, &b), None, &shape), isa.name());
        if let [len] = *terms
            && len > 1
        {
            assert_same(from_nodes(isa, &a, &b, rng.random_range(1..len), &shape), "from nodes");
        }
    }
}

/// The product as two shards that meet at `edge` would compute it, handing on the open leaf.
fn from_nodes<T: Float>(
    isa: Isa,
    a: &View<T>,
    b: &View<T>,
    edge: usize,
    shape: &[usize],
) -> Vec<T> {
    let (len, open) = (a.shape()[shape.len()], edge / LEAF * LEAF);
    let part = |range: std::ops::Range<usize>, carry| {
        let [a, b] = [a, b].map(|view| [view.clone().narrow(shape.len(), range.clone())]);
        run(isa, &a, &b, carry, shape)
    };
    let sums = part(open..edge, None);
    let carry = Carry { sums: View::new(&sums, shape), terms: edge - open };
    let all: Vec<_> = nodes(0..open, len, LEAF).chain(nodes(open..len, len, LEAF)).collect();
    let mut stack = Vec::<Vec<T>>::new();
    for (node, merges) in all.iter().zip(merges(&all, LEAF)) {
        let is_cut = node.start == open;
        let mut sum =
            if is_cut { part(edge..node.end, Some(&carry)) } else { part(node.clone(), None) };
        for _ in 0..merges {
            sum = stack.pop().unwrap().iter().zip(sum).map(|(&a, b)| (a + b).root()).collect();
        }
        stack.push(sum);
    }
    stack.remove(0)
}

fn check_both(rng: &mut SmallRng, kept: &[(char, usize)], terms: &[usize]) {
    check::<f32>(rng, kept, terms);
    check::<f64>(rng, kept, terms);
}

#[test]
fn random_shapes_strides_and_slabs() {
    let rng = &mut SmallRng::seed_from_u64(2);
    for _ in 0..600 {
        let mut budget = 60_000_usize;
        let mut len = |rng: &mut SmallRng, most: &[usize]| {
            let most = budget.clamp(1, *most.choose(rng).unwrap());
            let len = if rng.random_bool(0.02) { 0 } else { rng.random_range(1..=most) };
            budget /= len.max(1);
            len
        };
        let kept: Vec<_> = (0..rng.random_range(0..=3))
            .map(|_| (*['l', 'r', 'l', 'r', 'b'].choose(rng).unwrap(), len(rng, &[3, 20, 40])))
            .collect();
        let last = len(rng, &[9, 130, 3000]);
        let mut terms: Vec<_> =
            (0..rng.random_range(0..6) / 2).map(|_| len(rng, &[5, 40])).collect();
        terms.push(last);
        check_both(rng, &kept, &terms);
    }
}

#[test]
fn shapes_that_cross_each_block_size() {
    let rng = &mut SmallRng::seed_from_u64(3);
    for (rows, columns, terms) in [
        (2100, 17, &[70][..]),
        (1030, 5, &[520]),
        (7, 1100, &[1030]),
        (31, 300, &[513]),
        (13, 35, &[7700]),
        (13, 35, &[13, 80]),
        (7, 17, &[3, 1100]),
        (7, 17, &[1025, 1]),
        (1, 4200, &[130]),
        (37, 1, &[1100]),
        (1, 1, &[70_001]),
        (1, 1, &[3, 2500]),
    ] {
        for _ in 0..3 {
            check_both(rng, &[('l', rows), ('r', columns)], terms);
        }
    }
}

#[test]
fn a_product_that_underflows_is_positive_zero() {
    for (isa, n) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 20)]) {
        let (a, b) = (vec![-1e-30_f32; n], vec![1e-30_f32; n]);
        let spread = |values, axis| [View::new(values, &[n]).spread(&[Some(axis)], &[n, n, 1])];
        let out = run(isa, &spread(&a, 0), &spread(&b, 1), None, &[n, n]);
        assert!(out.iter().all(|value| value.to_bits() == 0));
    }
}
