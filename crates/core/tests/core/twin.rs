//! The numerics contract at its most naive: a twin of `tests/reference/reference.py`.

use std::collections::BTreeMap;

use isoshard_kernels::{Float, for_each_index};

/// An array on the host, with a letter for each dimension.
#[derive(Clone, Debug)]
pub(crate) struct Dense<T> {
    pub(crate) letters: String,
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<T>,
}

type Point = BTreeMap<char, usize>;

impl<T: Float> Dense<T> {
    /// The element at a point. A dimension of size 1 broadcasts.
    pub(crate) fn at(&self, point: &Point) -> T {
        let dims = self.letters.chars().zip(&self.shape);
        self.values[dims.fold(0, |at, (letter, &len)| at * len + point[&letter] % len)]
    }

    /// The array over `letters` whose elements `element` gives. Sizes come from `operands`.
    pub(crate) fn build(
        letters: &str,
        operands: &[&Self],
        mut element: impl FnMut(&mut Point) -> T,
    ) -> Self {
        let shape: Vec<_> = letters.chars().map(|letter| size(letter, operands)).collect();
        let mut values = Vec::new();
        for_each_index(&shape, |index| {
            values.push(element(&mut letters.chars().zip(index.iter().copied()).collect()));
        });
        Dense { letters: letters.to_owned(), shape, values }
    }

    /// Reduces all letters but `kept` with `op`, the last first.
    pub(crate) fn reduce(&self, kept: &str, op: fn(T, T) -> T) -> Self {
        let reduced = others(&self.letters, kept);
        Dense::build(kept, &[self], |point| {
            nest(&reduced, &[self], point, op, &|point| self.at(point))
        })
    }

    pub(crate) fn sum(&self, kept: &str) -> Self {
        self.reduce(kept, T::add).map(T::root)
    }

    pub(crate) fn map(mut self, op: impl Fn(T) -> T) -> Self {
        self.values.iter_mut().for_each(|value| *value = op(*value));
        self
    }

    pub(crate) fn dot(&self, rhs: &Self, kept: &str) -> Self {
        let operands = [self, rhs];
        let mut outer = others(&self.letters, kept);
        let (last, len) = outer.pop().map_or(('_', 1), |last| (last, size(last, &operands)));
        let leaves = |point: &mut Point| {
            let leaf = |start| {
                (start..len.min(start + 64)).fold(T::ZERO, |sum, k| {
                    point.insert(last, k);
                    self.at(point).fma(rhs.at(point), sum)
                })
            };
            tree((0..len).step_by(64).map(leaf).collect(), T::add)
        };
        Dense::build(kept, &operands, |point| {
            nest(&outer, &operands, point, T::add, &leaves).root()
        })
    }
}

/// Private letters are summed first, then operands are contracted from left to right.
pub(crate) fn einsum<T: Float>(operands: &[Dense<T>], output: &str) -> Dense<T> {
    let letters_of =
        |operands: &[Dense<T>]| operands.iter().map(|o| &o.letters[..]).collect::<String>();
    let among = |letters: &str, wanted: &str| -> String {
        others(letters, "").into_iter().filter(|&letter| wanted.contains(letter)).collect()
    };
    let mut product: Option<Dense<T>> = None;
    for (number, operand) in operands.iter().enumerate() {
        let needed = letters_of(&operands[number + 1..]) + output;
        let kept = among(&operand.letters, &(letters_of(&operands[..number]) + &needed));
        let is_summed = !others(&operand.letters, &kept).is_empty();
        let term = if is_summed { operand.sum(&kept) } else { operand.reduce(&kept, T::add) };
        product = Some(match product {
            Some(left) => left.dot(&term, &among(&(left.letters.clone() + &kept), &needed)),
            None => term,
        });
    }
    product.unwrap().reduce(output, T::add)
}

fn size<T>(letter: char, operands: &[&Dense<T>]) -> usize {
    let dims = operands.iter().flat_map(|operand| operand.letters.chars().zip(&operand.shape));
    dims.filter(|dim| dim.0 == letter).map(|dim| *dim.1).find(|&len| len != 1).unwrap_or(1)
}

/// The distinct letters of `letters` that `kept` lacks, in order.
fn others(letters: &str, kept: &str) -> Vec<char> {
    let is_new =
        |&(at, letter): &(usize, char)| !kept.contains(letter) && !letters[..at].contains(letter);
    letters.char_indices().filter(is_new).map(|(_, letter)| letter).collect()
}

fn nest<T: Float>(
    letters: &[char],
    operands: &[&Dense<T>],
    point: &mut Point,
    op: fn(T, T) -> T,
    innermost: &dyn Fn(&mut Point) -> T,
) -> T {
    let [letter, inner @ ..] = letters else { return innermost(point) };
    let node = |index| {
        point.insert(*letter, index);
        nest(inner, operands, point, op, innermost)
    };
    tree((0..size(*letter, operands)).map(node).collect(), op)
}

fn tree<T: Float>(mut level: Vec<T>, op: fn(T, T) -> T) -> T {
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair[1..].iter().copied().fold(pair[0], op)).collect();
    }
    level.first().copied().unwrap_or(T::ZERO)
}
