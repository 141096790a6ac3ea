//! The exact intersection of two strided blocks.
//!
//! An address lies in a nested block if long division by the block's strides leaves no remainder,
//! and the quotients are its index there. This file does that division to all the addresses of
//! another block at once. It cuts that block only where a quotient would stop being affine, so the
//! work depends on the strides, and not on the number of elements.

use super::Addresses;
use super::block::Block;
use super::budget::{Budget, PlanError};

/// A part of one block that lies in another.
pub(super) struct Overlap {
    /// The part. After its own sides it has one for each axis of the other block: the index there.
    part: Block,
    own: usize,
}

impl Overlap {
    /// The part, with its own sides and then the given sides of the other block.
    pub(super) fn with<'a>(&self, sides: impl IntoIterator<Item = &'a Addresses>) -> Block {
        let (own, indices) = self.part.sides.split_at(self.own);
        let carried = |side: &Addresses| {
            let sum = |term: &dyn Fn(&Addresses) -> i64| {
                indices.iter().zip(&side.strides).map(|(index, step)| term(index) * step).sum()
            };
            let axes = 0..self.part.shape.len();
            let offset: i64 = sum(&|index| index.offset);
            let strides = axes.map(|axis| sum(&|index| index.strides[axis])).collect();
            Addresses { offset: side.offset + offset, strides }
        };
        let sides = own.iter().cloned().chain(sides.into_iter().map(carried)).collect();
        Block { shape: self.part.shape.clone(), sides }
    }
}

impl Block {
    /// The parts of this block whose first addresses are also those of `nested`. This block must be
    /// in normal form. The other parts go to `outside`, if it is given.
    pub(super) fn overlaps(
        &self,
        nested: &Block,
        mut outside: Option<&mut Vec<Block>>,
        budget: &mut Budget,
    ) -> Result<Vec<Overlap>, PlanError> {
        let (own, pattern) = (self.sides.len(), &nested.sides[0]);
        let mut reject = |block: &Block, axis_and_range: Option<_>| {
            if let Some(outside) = &mut outside {
                let mut part = match axis_and_range {
                    Some((axis, range)) => block.slice(axis, range),
                    None => block.clone(),
                };
                part.sides.truncate(own);
                outside.push(part.normalized());
            }
        };
        budget.spend(1)?;

        // The last side is what is left to divide.
        let mut start = self.clone();
        let strides = self.sides[0].strides.clone();
        start.sides.push(Addresses { offset: self.sides[0].offset - pattern.offset, strides });
        let mut parts = vec![start];
        for (axis, &stride) in pattern.strides.iter().enumerate() {
            parts = clip(parts, nested.reach(0, axis), &mut reject, budget)?;
            parts = divide(parts, stride, budget)?;
        }
        let finish = |mut part: Block| {
            part.sides.pop();
            // The stride of a lone index may be anything, and must not overflow what uses it.
            for axis in (0..part.shape.len()).filter(|&axis| part.shape[axis] == 1) {
                part.sides.iter_mut().for_each(|side| side.strides[axis] = 0);
            }
            Overlap { part, own }
        };
        Ok(clip(parts, 0, &mut reject, budget)?.into_iter().map(finish).collect())
    }
}

/// Keeps the parts whose last addresses are in `0..=high`. Their strides must not be negative.
fn clip(
    mut pending: Vec<Block>,
    high: i64,
    reject: &mut impl FnMut(&Block, Option<(usize, std::ops::Range<usize>)>),
    budget: &mut Budget,
) -> Result<Vec<Block>, PlanError> {
    let mut kept = Vec::with_capacity(pending.len());
    while let Some(block) = pending.pop() {
        let last = block.sides.len() - 1;
        let Addresses { offset, strides } = &block.sides[last];
        let end = offset + block.reach(last, 0);
        if 0 <= *offset && end <= high {
            kept.push(block);
            continue;
        }
        let axis = longest_step(&block, strides).filter(|_| 0 <= end && *offset <= high);
        let Some(axis) = axis else {
            reject(&block, None);
            continue;
        };

        // Along that axis come layers that are too low, straddle, fit, straddle and are too high.
        let (len, stride) = (block.shape[axis], strides[axis]);
        let top = end - (len as i64 - 1) * stride;
        let first_over = |base: i64, limit: i64| {
            ((limit - base).div_euclid(stride) + 1).clamp(0, len as i64) as usize
        };
        let touching = first_over(top, -1)..first_over(*offset, high);
        let fit_from = first_over(*offset, -1).min(touching.end);
        let fitting = fit_from..first_over(top, high).max(fit_from);
        budget.spend(touching.len() - fitting.len())?;
        for range in [0..touching.start, touching.end..len] {
            if !range.is_empty() {
                reject(&block, Some((axis, range)));
            }
        }
        let straddling = (touching.start..fitting.start).chain(fitting.end..touching.end);
        pending.extend(straddling.map(|at| block.slice(axis, at..at + 1)));
        if !fitting.is_empty() {
            kept.push(block.slice(axis, fitting));
        }
    }
    Ok(kept)
}

/// Replaces the last side of each block with its quotient by `divisor` and the remainder, cutting
/// the blocks so that no remainder carries.
fn divide(
    mut pending: Vec<Block>,
    divisor: i64,
    budget: &mut Budget,
) -> Result<Vec<Block>, PlanError> {
    let mut divided = Vec::with_capacity(pending.len());
    while let Some(mut block) = pending.pop() {
        let last = block.sides.len() - 1;
        let each = |operation: fn(i64, i64) -> i64| Addresses {
            offset: operation(block.sides[last].offset, divisor),
            strides: block.sides[last].strides.iter().map(|&s| operation(s, divisor)).collect(),
        };
        let rest = each(i64::rem_euclid);
        let reach = |axis: usize| (block.shape[axis] as i64 - 1) * rest.strides[axis];
        let end = rest.offset + (0..block.shape.len()).map(reach).sum::<i64>();
        let Some(widest) = longest_step(&block, &rest.strides).filter(|_| end >= divisor) else {
            block.sides[last] = each(i64::div_euclid);
            block.sides.push(rest);
            divided.push(block);
            continue;
        };
        budget.spend(1)?;

        // Remainders repeat along an axis, so all its whole periods are cut in the same places.
        let period =
            |axis: usize| (divisor / num_integer::gcd(rest.strides[axis], divisor)) as usize;
        let repeats = |&axis: &usize| rest.strides[axis] > 0 && block.shape[axis] > period(axis);
        if let Some(axis) = (0..block.shape.len()).find(repeats) {
            let (len, stride, period) = (block.shape[axis], rest.strides[axis], period(axis));
            if divisor % stride == 0 && rest.offset >= stride {
                // A partial row comes off first, so that the periods are whole rows.
                let head = (divisor - rest.offset + stride - 1) / stride;
                pending.extend(block.halves(axis, head as usize));
            } else if len % period > 0 {
                pending.extend(block.halves(axis, len - len % period));
            } else {
                block.factor(axis, period);
                pending.push(block);
            }
        } else {
            // The layers before the first carry come off, or else the one in which it happens.
            let room = divisor - 1 - (end - reach(widest));
            let layers = room.max(0) / rest.strides[widest] + 1;
            pending.extend(block.halves(widest, layers as usize));
        }
    }
    Ok(divided)
}

/// The axis with the largest of `strides`, among those along which the address changes.
fn longest_step(block: &Block, strides: &[i64]) -> Option<usize> {
    let moving = (0..strides.len()).filter(|&axis| block.shape[axis] > 1 && strides[axis] > 0);
    moving.max_by_key(|&axis| strides[axis])
}
