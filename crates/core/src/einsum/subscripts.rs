//! The text of an `einsum`.

use crate::error::refuse;
use crate::{Array, Error};

/// The most operands in one `einsum`.
const MAX_OPERANDS: usize = 64;

/// The name of a dimension. Those under `...` come first in an implicit output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// A dimension under `...`, counted back from the last, which is -1.
    Broadcast(isize),
    Letter(char),
}

/// A label for each dimension of each operand, and of the result.
pub(super) struct Subscripts {
    pub(super) operands: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
}

impl Subscripts {
    pub(super) fn parse(text: &str, operands: &[&Array]) -> Result<Self, Error> {
        let (inputs, output) = text.split_once("->").map_or((text, None), |(i, o)| (i, Some(o)));
        let (terms, given) = (inputs.split(',').count(), operands.len());
        if terms != given {
            refuse!(Argument, "the subscripts are for {terms} operands, not {given}");
        } else if given > MAX_OPERANDS {
            refuse!(Argument, "there may be at most {MAX_OPERANDS} operands, not {given}");
        }

        let mut labelled = Vec::new();
        for (number, (term, operand)) in inputs.split(',').zip(operands).enumerate() {
            let term = Term::parse(term)?;
            let letters = term.letters.len();
            match operand.rank().checked_sub(letters) {
                Some(spare) if spare == 0 || term.ellipsis.is_some() => {
                    labelled.push(term.labels(spare))
                }
                _ => refuse!(Shape, "operand {number} has {letters} subscripts, but is {operand}"),
            }
        }
        let all = labelled.concat();
        let count = |label: &Label| all.iter().filter(|other| *other == label).count();
        let broadcast = (1..).take_while(|&back| count(&Label::Broadcast(-back)) > 0).count();

        let Some(output) = output else {
            let is_kept = |label: &Label| matches!(label, Label::Broadcast(_)) || count(label) == 1;
            let mut output: Vec<_> = all.iter().copied().filter(is_kept).collect();
            output.sort_unstable();
            output.dedup();
            return Ok(Subscripts { operands: labelled, output });
        };
        let output = Term::parse(output)?;
        for (place, &letter) in output.letters.iter().enumerate() {
            if count(&Label::Letter(letter)) == 0 {
                refuse!(Argument, "the output has the subscript '{letter}', which no operand has");
            } else if output.letters[..place].contains(&letter) {
                refuse!(Argument, "the output has the subscript '{letter}' twice");
            }
        }
        if broadcast > 0 && output.ellipsis.is_none() {
            refuse!(
                Argument,
                "the operands have dimensions under '...', so the output needs '...' too"
            );
        }
        Ok(Subscripts { operands: labelled, output: output.labels(broadcast) })
    }
}

/// The subscripts of one operand or of the output.
struct Term {
    letters: Vec<char>,
    /// The number of letters before `...`.
    ellipsis: Option<usize>,
}

impl Term {
    fn parse(text: &str) -> Result<Self, Error> {
        let (before, after) = text.split_once("...").map_or((text, None), |(b, a)| (b, Some(a)));
        let letters_of =
            |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<Vec<_>>();
        let mut letters = letters_of(before);
        let ellipsis = after.map(|_| letters.len());
        letters.extend(letters_of(after.unwrap_or_default()));
        if let Some(odd) = letters.iter().find(|letter| !letter.is_alphabetic()) {
            refuse!(
                Argument,
                "{odd:?} is not a subscript; write letters and at most one '...' for each array, as in ij,jk->ik"
            );
        }
        Ok(Term { letters, ellipsis })
    }

    /// The labels, when `...` stands for `spare` dimensions.
    fn labels(&self, spare: usize) -> Vec<Label> {
        let mut labels: Vec<_> = self.letters.iter().copied().map(Label::Letter).collect();
        let at = self.ellipsis.unwrap_or(0);
        labels.splice(at..at, (-(spare as isize)..0).map(Label::Broadcast));
        labels
    }
}
