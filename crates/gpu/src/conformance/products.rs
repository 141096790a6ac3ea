//! The cases of products: each way that `launch` cuts one, on ragged tiles, in both orders of memory.

use isoshard_kernels::DType::{self, BF16, F16, F32, F64};
use isoshard_kernels::Dims;
use isoshard_kernels::factor::{Order, Triangle};
use isoshard_runtime::gpu::Operand;

use super::Case;
use super::data::Data;
use crate::{Factor, Operation};

/// A product as `einsum` spells it, whose result has the indices from `a` on, and whose sums nest in the order of
/// the later letters.
#[derive(Clone, Copy)]
struct Product {
    factors: [(&'static str, DType); 2],
    /// The length of each index, and how many the result has.
    lens: &'static [usize],
    kept: usize,
    carried: usize,
    /// Where the right factor is cut in two slabs.
    cut: Option<usize>,
}

fn product(spec: &'static str, lens: &'static [usize], kept: usize) -> Product {
    let (a, b) = spec.split_once(',').expect("there are two factors");
    Product { factors: [(a, F32), (b, F32)], lens, kept, carried: 0, cut: None }
}

impl Product {
    fn of(self, [left, right]: [DType; 2]) -> Self {
        Product { factors: [(self.factors[0].0, left), (self.factors[1].0, right)], ..self }
    }

    fn case(self) -> Case {
        let Product { factors, lens, kept, carried, cut } = self;
        let indices =
            |letters: &'static str| letters.bytes().map(|letter| usize::from(letter - b'a'));
        let data = |side: usize| {
            let (letters, dtype) = factors[side];
            Data::plain(dtype, &indices(letters).map(|index| lens[index]).collect::<Dims>(), side)
        };
        let result =
            |seed| Data::plain(if factors[0].1 == F64 { F64 } else { F32 }, &lens[..kept], seed);
        let name = format!("the product {factors:?} over {lens:?}, with {carried} terms carried");
        Case::new(name, [data(0), data(1), result(2), result(3)], move |x, _| {
            let factor = |side: usize| {
                let (letters, dtype) = factors[side];
                let (whole, last) = (
                    x[side].spread(&indices(letters).map(Some).collect::<Vec<_>>(), lens),
                    lens.len() - 1,
                );
                let slabs = match cut.filter(|_| side == 1) {
                    Some(cut) => {
                        vec![whole.narrow(last, 0..cut), whole.narrow(last, cut..lens[last])]
                    }
                    None => vec![whole],
                };
                Factor { dtype, slabs }
            };
            Operation::Dot {
                factors: [0, 1].map(factor),
                carry: (carried > 0).then(|| (x[2].clone(), carried)),
            }
        })
    }
}

pub(super) fn dots() -> Vec<Case> {
    let orders = ["ac,cb", "ac,bc", "ca,cb", "ca,bc", "cb,ac"];
    // The first is large enough for the large tiles of a card with 200 multiprocessors.
    let sizes: [&[usize]; 4] =
        [&[1540, 1412, 84], &[132, 260, 712], &[67, 131, 449], &[3, 70, 1000]];
    let mut all: Vec<_> =
        sizes.iter().flat_map(|lens| orders.map(|order| product(order, lens, 2))).collect();
    let either_type = [
        product("ac,cb", &[68, 72, 1100], 2),
        product("ac,cb", &[17, 20, 16384], 2),
        product("ac,bc", &[17, 20, 40000], 2),
        product("abd,adc", &[5, 33, 70, 130], 3),
        product("abd,dc", &[40, 17, 64, 64], 3),
        product("cda,cdb", &[40, 50, 11, 100], 2),
        product("cda,cdb", &[40, 50, 5, 128], 2),
        product("dca,cbd", &[40, 50, 300, 1], 2),
        product("cda,cdb", &[17, 20, 3, 17000], 2),
        product("cdea,bedc", &[20, 30, 3, 5, 70], 2),
        product("ab,ab", &[300, 777], 1),
        product("a,a", &[100_001], 0),
        product("abc,acb", &[7, 13, 90], 1),
        product("ac,cb", &[9, 9, 0], 2),
        Product { carried: 24, ..product("ac,cb", &[70, 64, 40], 2) },
        Product { carried: 5, ..product("ac,bc", &[20, 17, 17000], 2) },
        Product { carried: 63, ..product("ac,cb", &[2, 33, 200], 2) },
        Product { cut: Some(77), ..product("abd,adc", &[2, 70, 33, 200], 3) },
    ];
    all.extend(either_type.into_iter().flat_map(|product| [product, product.of([F64; 2])]));
    all.push(product("ac,bc", &[68, 72, 200], 2).of([F16, BF16]));
    all.push(product("ac,cb", &[1, 72, 200], 2).of([BF16, F16]));

    // Infinities and NaNs must stay in their own rows, and a zero must lose its sign.
    let space = [70, 70, 3];
    let [a, b] = [0, 1].map(|seed| Data::awkward(F32, 420, seed).shaped(&[2, 70, 3]));
    let awkward = Case::new(
        "a product of awkward numbers",
        [a, b, Data::plain(F32, &space[..2], 0)],
        move |x, _| {
            let factor = |side: usize| Factor {
                dtype: F32,
                slabs: vec![x[side].at(0, side).spread(&[Some(side), Some(2)], &space)],
            };
            Operation::Dot { factors: [0, 1].map(factor), carry: None }
        },
    );
    all.into_iter().map(Product::case).chain([awkward]).collect()
}

pub(super) fn updates() -> Vec<Case> {
    let mut cases = Vec::new();
    let shapes = [[200, 200, 70], [64, 132, 128], [1, 5, 3], [1500, 1500, 17]];
    let ways = [
        (Order::Ascending, Some(Triangle::Lower)),
        (Order::Descending, None),
        (Order::Ascending, Some(Triangle::Upper)),
    ];
    for dtype in [F32, F64] {
        for (number, [rows, columns, terms]) in shapes.into_iter().enumerate() {
            for (order, only) in
                ways.into_iter().skip(number % 2).take(if rows > 1000 { 1 } else { 3 })
            {
                let arrays = [[rows, terms], [columns, terms], [rows, columns]]
                    .map(|shape| Data::plain(dtype, &shape, shape[0] + shape[1]));
                let name = format!(
                    "an update of {dtype}[{rows}, {columns}] by {terms} terms, {order:?} in {only:?}"
                );
                cases.push(Case::new(name, arrays, move |x, _| update(x, order, only)));
            }
        }
        // -0 stays, though a step of the kernel has more terms than these.
        let arrays = [(0, [256, 1]), (1, [256, 1]), (2, [256, 256])]
            .map(|(seed, shape)| Data::awkward(dtype, shape[0] * shape[1], seed).shaped(&shape));
        cases.push(Case::new(format!("an update of awkward {dtype}"), arrays, |x, _| {
            update(x, Order::Ascending, None)
        }));
    }
    cases
}

fn update(x: &[Operand], order: Order, only: Option<Triangle>) -> Operation {
    Operation::Eliminate { a: x[0].clone(), b: x[1].clone().transposed(), order, only }
}
