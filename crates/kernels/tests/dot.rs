//! The tuned product against a naive one, bit for bit, on every instruction set.

use std::ops::Range;

use bytemuck::cast_slice;
use isoshard_kernels::tree::{LEAF, merges, nodes};
use isoshard_kernels::{
    Carry, Float, Isa, Slabs, View, ViewMut, dot, dot_widening, for_each_index,
};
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

/// The value of a 16-bit float with so many bits of `fraction`, from its definition.
fn decoded(bits: u16, fraction: i32) -> f32 {
    let (most, unit) = (0x7fff >> fraction, 1 << fraction);
    let (exponent, digits) = (i32::from(bits & 0x7fff) / unit, i32::from(bits) % unit);
    let magnitude = match (exponent == most, digits) {
        (true, 0) => f64::INFINITY,
        (true, _) => f64::NAN,
        _ => {
            f64::from(digits + unit * exponent.min(1))
                * 2_f64.powi(exponent.max(1) - most / 2 - fraction)
        }
    };
    (if bits >= 0x8000 { -magnitude } else { magnitude }) as f32
}

/// How an operand is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Wide,
    BF16,
    F16,
}

/// The order of an operand's axes in memory.
#[derive(Clone, Copy, Debug)]
enum Order {
    Any,
    TermsLast,
    TermsFirst,
}

/// An array over some axes of a space, stored with a margin.
struct Stored<T> {
    values: Vec<T>,
    /// The same values, if they have 16 bits.
    bits: Vec<u16>,
    format: Format,
    axes: Vec<usize>,
    margin: usize,
}

impl<T: Float> Stored<T> {
    fn new(rng: &mut SmallRng, space: &[usize], axes: Vec<usize>, format: Format) -> Self {
        let margin = rng.random_range(0..3) / 2;
        let len = axes.iter().map(|&axis| space[axis] + margin).product();
        let is_special = rng.random_bool(0.1);
        let (mut values, mut bits) = (Vec::new(), Vec::new());
        if format == Format::Wide {
            values.extend((0..len).map(|_| T::from(rng.random::<f32>() - 0.5) / T::from(0.3)));
            for special in
                [f32::INFINITY, -f32::NAN, -0.0, 1e-42].into_iter().filter(|_| is_special)
            {
                values.choose_mut(rng).into_iter().for_each(|value| *value = special.into());
            }
        } else {
            let fraction = if format == Format::BF16 { 7 } else { 10 };
            // These keep the sign, the fraction and two bits of the exponent.
            let (kept, below_two) = (0x8000 | ((4 << fraction) - 1), 0x3fff);
            bits.extend((0..len).map(|_| rng.random::<u16>() & kept | below_two & !kept));
            let infinity = 0x7fff >> fraction << fraction;
            for special in [infinity, 0xffff, 0x8000, 3].into_iter().filter(|_| is_special) {
                bits.choose_mut(rng).into_iter().for_each(|bits| *bits = special);
            }
            values.extend(bits.iter().map(|&bits| T::from(decoded(bits, fraction))));
        }
        bits.resize(len, 0);
        Stored { values, bits, format, axes, margin }
    }

    fn view<'a, E: Copy>(&self, elements: &'a [E], space: &[usize]) -> View<'a, E> {
        let shape: Vec<_> = self.axes.iter().map(|&axis| space[axis] + self.margin).collect();
        let mut view = View::new(elements, &shape);
        for (dim, &axis) in self.axes.iter().enumerate() {
            view = view.narrow(dim, 0..space[axis]);
        }
        view.spread(&self.axes.iter().copied().map(Some).collect::<Vec<_>>(), space)
    }

    /// The slabs between `cuts` of the last axis.
    fn slabs(&self, space: &[usize], cuts: &[usize]) -> Operand<'_, T> {
        fn cut<'a, E: Copy>(view: View<'a, E>, cuts: &[usize]) -> Vec<View<'a, E>> {
            let last = view.shape().len() - 1;
            cuts.windows(2).map(|cut| view.clone().narrow(last, cut[0]..cut[1])).collect()
        }
        let (values, bits) = (self.view(&self.values, space), self.view(&self.bits, space));
        Operand { format: self.format, values: cut(values, cuts), bits: cut(bits, cuts) }
    }
}

struct Operand<'a, T> {
    format: Format,
    values: Vec<View<'a, T>>,
    bits: Vec<View<'a, u16>>,
}

/// The float of a product.
trait Product: Float {
    fn multiply(
        isa: Isa,
        operands: &[Operand<Self>; 2],
        carry: Option<&Carry<Self>>,
        out: ViewMut<Self>,
    ) {
        dot(isa, &operands[0].values, &operands[1].values, carry, out);
    }
}

impl Product for f64 {}

impl Product for f32 {
    fn multiply(
        isa: Isa,
        operands: &[Operand<f32>; 2],
        carry: Option<&Carry<f32>>,
        out: ViewMut<f32>,
    ) {
        let slabs = operands.each_ref().map(|operand| match operand.format {
            Format::Wide => Slabs::F32(&operand.values),
            Format::BF16 => Slabs::BF16(&operand.bits),
            Format::F16 => Slabs::F16(&operand.bits),
        });
        match slabs {
            [Slabs::F32(a), Slabs::F32(b)] => dot(isa, a, b, carry, out),
            [a, b] => dot_widening(isa, a, b, carry, out),
        }
    }
}

fn run<T: Product>(
    isa: Isa,
    operands: &[Operand<T>; 2],
    carry: Option<&Carry<T>>,
    shape: &[usize],
) -> Vec<T> {
    let mut out = vec![T::NAN; shape.iter().product()];
    T::multiply(isa, operands, carry, ViewMut::new(&mut out, shape));
    out
}

/// `kept` has a length for each axis of the result, and a letter: `l`eft, `r`ight or `b`oth.
fn check<T: Product>(
    rng: &mut SmallRng,
    (kept, terms): (&[(char, usize)], &[usize]),
    formats: [Format; 2],
    order: Order,
) {
    let shape: Vec<_> = kept.iter().map(|axis| axis.1).collect();
    let space = [&shape, terms].concat();
    let stored = [('r', formats[0]), ('l', formats[1])].map(|(other, format)| {
        let has = |&i: &usize| kept.get(i).is_none_or(|axis| axis.0 != other);
        let mut axes: Vec<_> = (0..space.len()).filter(has).collect();
        match order {
            Order::Any if rng.random() => axes.shuffle(rng),
            Order::TermsFirst => axes.rotate_right(terms.len()),
            _ => {}
        }
        Stored::<T>::new(rng, &space, axes, format)
    });
    let [a, b] = stored.each_ref().map(|stored| stored.view(&stored.values, &space));
    let mut expected = Vec::new();
    for_each_index(&shape, |index| {
        let [a, b] = [&a, &b].map(|view| index.iter().fold(view.clone(), |view, &i| view.at(0, i)));
        expected.push(naive(&a, &b).root());
    });
    let assert_same = |actual: Vec<T>, how: &str| {
        assert!(
            cast_slice::<T, u8>(&actual) == cast_slice::<T, u8>(&expected),
            "{how}: {kept:?} {terms:?} {formats:?} {order:?}"
        );
    };
    for isa in Isa::available() {
        let operands = stored.each_ref().map(|stored| {
            let len = space[space.len() - 1];
            let mut cuts: Vec<_> =
                (0..rng.random_range(0..6) / 2).map(|_| rng.random_range(0..=len)).collect();
            cuts.extend([0, len]);
            cuts.sort();
            stored.slabs(&space, &cuts)
        });
        assert_same(run(isa, &operands, None, &shape), isa.name());
        if let [len] = *terms
            && len > 1
        {
            assert_same(from_nodes(isa, &stored, &space, rng.random_range(1..len)), "from nodes");
        }
    }
}

/// The product as two shards that meet at `edge` would compute it, handing on the open leaf.
fn from_nodes<T: Product>(
    isa: Isa,
    stored: &[Stored<T>; 2],
    space: &[usize],
    edge: usize,
) -> Vec<T> {
    let ((&len, shape), open) = (space.split_last().unwrap(), edge / LEAF * LEAF);
    let part = |range: Range<usize>, carry| {
        let operands = stored.each_ref().map(|x| x.slabs(space, &[range.start, range.end]));
        run(isa, &operands, carry, shape)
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

/// Checks a product in each float, and with 16 bits on one side or both.
fn check_all(rng: &mut SmallRng, kept: &[(char, usize)], terms: &[usize], order: Order) {
    check::<f32>(rng, (kept, terms), [Format::Wide; 2], order);
    check::<f64>(rng, (kept, terms), [Format::Wide; 2], order);
    let all = [Format::BF16, Format::F16, Format::Wide];
    let mut formats = [all[rng.random_range(0..2)], all[rng.random_range(0..3)]];
    formats.shuffle(rng);
    check::<f32>(rng, (kept, terms), formats, order);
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
        check_all(rng, &kept, &terms, Order::Any);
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
            check_all(rng, &[('l', rows), ('r', columns)], terms, Order::Any);
        }
    }
}

#[test]
fn few_rows_times_a_matrix_that_lies_either_way() {
    let rng = &mut SmallRng::seed_from_u64(4);
    for order in [Order::TermsFirst, Order::TermsLast] {
        for rows in (1..=13).chain(1..=6).chain([1; 10]) {
            let terms = match rng.random_range(0..4) {
                0 => vec![rng.random_range(2..8), *[33, 64, 64, 128, 150].choose(rng).unwrap()],
                _ => vec![rng.random_range(32..300 + 1200 / rows)],
            };
            // Several rows are not streamed past a matrix that is smaller.
            let least = if rows == 1 { 7 } else { 8200 / terms.iter().product::<usize>() + 1 };
            let columns = least.max(4 * rows) + rng.random_range(0..30);
            let mut kept =
                vec![('l', rows), ('r', columns), ('b', rng.random_range(1..=1 + 2 / rows))];
            if rng.random() {
                (kept[0].0, kept[1].0) = ('r', 'l');
            }
            kept.rotate_right(1);
            kept[1..].shuffle(rng);
            check_all(rng, &kept, &terms, order);
        }
        // Too wide for leaves side by side, and for one sweep.
        check_all(rng, &[('l', 1), ('r', 1601)], &[270], order);
        check_all(rng, &[('l', 7), ('r', 2400)], &[33], order);
    }
}

#[test]
fn every_16_bit_float_is_widened_exactly() {
    // Each result picks one element, from a row that is otherwise zero.
    const TERMS: usize = 40;
    let (columns, mut bits) = (1 << 16, vec![0_u16; TERMS << 16]);
    for is_turned in [false, true] {
        bits.fill(0);
        for column in 0..columns {
            let term = column % TERMS;
            bits[if is_turned { column * TERMS + term } else { term * columns + column }] =
                column as u16;
        }
        let (ones, space) = ([1.0; TERMS], [1, columns, TERMS]);
        let a = [View::new(&ones, &[TERMS]).spread(&[Some(2)], &space)];
        let b = [if is_turned {
            View::new(&bits, &[columns, TERMS]).spread(&[Some(1), Some(2)], &space)
        } else {
            View::new(&bits, &[TERMS, columns]).spread(&[Some(2), Some(1)], &space)
        }];
        for isa in Isa::available() {
            for (b, fraction) in [(Slabs::BF16(&b), 7), (Slabs::F16(&b), 10)] {
                let mut out = vec![0.0; columns];
                dot_widening(isa, Slabs::F32(&a), b, None, ViewMut::new(&mut out, &space[..2]));
                let expected = (0..=u16::MAX).map(|bits| decoded(bits, fraction).root().to_bits());
                assert!(out.iter().map(|value| value.to_bits()).eq(expected), "{isa} {fraction}");
            }
        }
    }
}

#[test]
fn a_product_that_underflows_is_positive_zero() {
    for (isa, n) in Isa::available().into_iter().flat_map(|isa| [(isa, 1), (isa, 20)]) {
        let (a, b) = (vec![-1e-30_f32; n], vec![1e-30_f32; n]);
        let spread = |values, axis| [View::new(values, &[n]).spread(&[Some(axis)], &[n, n, 1])];
        let mut out = vec![f32::NAN; n * n];
        dot(isa, &spread(&a, 0), &spread(&b, 1), None, ViewMut::new(&mut out, &[n, n]));
        assert!(out.iter().all(|value| value.to_bits() == 0));
    }
}
