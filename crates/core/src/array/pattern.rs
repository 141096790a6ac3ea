//! `rearrange`: a reshape, a transposition and a reshape, written as in einops.

use super::Array;
use crate::Error;
use crate::error::refuse;

/// Longer patterns are refused, which bounds the time that one takes.
const MOST_BYTES: usize = 1024;

/// An axis that does not divide further: a name, or one of those that `...` stands for.
#[derive(Clone, Copy, PartialEq)]
enum Atom<'a> {
    Named(&'a str),
    Elided(usize),
}

/// One side of a pattern: the atoms of each dimension.
type Side<'a> = Vec<Vec<Atom<'a>>>;

impl Array {
    /// Divides, reorders and merges dimensions as `pattern` says, in the notation of einops.
    ///
    /// Each side of `->` lists dimensions: a name, names in parentheses (the first varies slowest),
    /// `1` or `()` for a dimension of size 1, or `...` for all others. Both sides have the same names,
    /// once each. `sizes` must give all but one of the names in each pair of parentheses on the left.
    /// Mesh axes go as in [`reshape`](Array::reshape).
    ///
    /// ```
    /// # use isoshard_core::{Array, DType};
    /// let x = Array::zeros(&[2, 10, 12], DType::F32, None)?;
    /// let heads = x.rearrange("... seq (head dim) -> ... head seq dim", &[("head", 3)])?;
    /// assert_eq!(heads.shape(), [2, 3, 10, 4]);
    /// # Ok::<(), isoshard_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the pattern is malformed, is longer than 1024 bytes, nests parentheses, or has `...` inside
    /// them on the left; or if it does not fit the array and `sizes`.
    pub fn rearrange(&self, pattern: &str, sizes: &[(&str, usize)]) -> Result<Array, Error> {
        if pattern.len() > MOST_BYTES {
            refuse!(Argument, "rearrange: a pattern can have at most {MOST_BYTES} bytes");
        }
        self.follow(pattern, sizes)
            .map_err(|error| error.about(format_args!("rearrange {pattern:?}")))
    }

    fn follow(&self, pattern: &str, sizes: &[(&str, usize)]) -> Result<Array, Error> {
        let Some((left, right)) = pattern.split_once("->") else {
            refuse!(Argument, "there is no \"->\"");
        };
        if left.contains("...") != right.contains("...") {
            refuse!(Argument, "\"...\" must be on both sides or on neither");
        }
        let elided = self.rank().saturating_sub(parse(left, 0, false)?.len());
        let (left, right) = (parse(left, elided, false)?, parse(right, elided, true)?);
        if left.len() != self.rank() {
            refuse!(Shape, "the left side has {} dimensions, unlike {self}", left.len());
        }
        let (old, new) = (left.concat(), right.concat());
        let given = sizes.iter().map(|&(name, _)| Atom::Named(name));
        for atom in old.iter().chain(&new).copied().chain(given) {
            let count = |atoms: &[Atom]| atoms.iter().filter(|&&other| other == atom).count();
            if let (Atom::Named(name), false) = (atom, count(&old) == 1 && count(&new) == 1) {
                refuse!(Argument, "{name:?} must be on each side once");
            }
        }

        let mut divided = Vec::new();
        for (dim, atoms) in left.iter().enumerate() {
            divided.extend(self.sizes_of(dim, atoms, sizes)?);
        }
        let place = |atom: &Atom| old.iter().position(|other| other == atom).expect("it is there");
        let order: Vec<_> = new.iter().map(place).collect();
        let merged = |atoms: &Vec<Atom>| atoms.iter().map(|atom| divided[place(atom)]).product();
        let transposed = self.try_reshape(&divided)?.transpose(&order[..]);
        transposed.try_reshape(&right.iter().map(merged).collect::<Vec<_>>())
    }

    /// The sizes of the `atoms` into which `dim` divides.
    fn sizes_of(
        &self,
        dim: usize,
        atoms: &[Atom],
        sizes: &[(&str, usize)],
    ) -> Result<Vec<usize>, Error> {
        let given = |atom: &Atom| sizes.iter().find(|(name, _)| Atom::Named(name) == *atom);
        let known: Vec<_> = atoms.iter().filter_map(given).collect();
        let (len, product) =
            (self.shape()[dim], known.iter().map(|size| size.1).fold(1, usize::saturating_mul));
        let rest = match atoms.len() - known.len() {
            0 if product == len => 1,
            1 if product > 0 && len.is_multiple_of(product) => len / product,
            0 | 1 => refuse!(Shape, "dimension {dim} of {self} does not divide as {known:?}"),
            unknown => refuse!(Argument, "{unknown} names in dimension {dim} have no given size"),
        };
        Ok(atoms.iter().map(|atom| given(atom).map_or(rest, |size| size.1)).collect())
    }
}

/// One side, on which `...` stands for `elided` dimensions.
fn parse(text: &str, elided: usize, can_merge_elided: bool) -> Result<Side<'_>, Error> {
    if text.matches("...").count() > 1 {
        refuse!(Argument, "\"...\" is twice on one side");
    }
    let (mut side, mut is_open, mut rest) = (Side::new(), false, text.trim_start());
    while let Some(first) = rest.chars().next() {
        let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
        let name = rest.find(|character| !is_in_name(character)).unwrap_or(rest.len());
        let len = if rest.starts_with("...") { 3 } else { name.max(first.len_utf8()) };
        let token = &rest[..len];
        rest = rest[len..].trim_start();
        let atoms = match token {
            "(" if is_open => refuse!(Argument, "parentheses cannot nest"),
            "(" | ")" if is_open == (token == ")") => {
                is_open = !is_open;
                side.extend(is_open.then(Vec::new));
                continue;
            }
            "1" => {
                side.extend((!is_open).then(Vec::new));
                continue;
            }
            "..." if is_open && !can_merge_elided => {
                refuse!(Argument, "\"...\" cannot be in parentheses on the left")
            }
            "..." => (0..elided).map(Atom::Elided).collect(),
            _ if name > 0 && !first.is_numeric() => vec![Atom::Named(token)],
            _ => refuse!(Argument, "unexpected {token:?}"),
        };
        match side.last_mut().filter(|_| is_open) {
            Some(group) => group.extend(atoms),
            None => side.extend(atoms.into_iter().map(|atom| vec![atom])),
        }
    }
    if is_open {
        refuse!(Argument, "a parenthesis is not closed");
    }
    Ok(side)
}
