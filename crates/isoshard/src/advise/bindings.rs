//! The ways to bind logical mesh axes to the axes of a mesh.

use crate::layout::Mesh;
use crate::{Error, ErrorKind};

const MOST: usize = 4096;

/// For each binding, the axes of `mesh` that each of so many `labels` stands for.
///
/// Axes of one device split nothing, and stay unbound. Axes of the same size can take each other's
/// place, so they go to the labels in order.
pub(super) fn all(
    mesh: &Mesh,
    labels: usize,
    most: Option<usize>,
) -> Result<Vec<Vec<Vec<String>>>, Error> {
    let axes: Vec<_> = mesh.axes().filter(|(_, size)| *size > 1).collect();
    // The label of each axis so far, or `labels` for none.
    let mut choices: Vec<Vec<usize>> = vec![Vec::new()];
    for (axis, (_, size)) in axes.iter().enumerate() {
        let twin = axes[..axis].iter().rposition(|(_, other)| other == size);
        let extended = choices.iter().flat_map(|earlier| {
            let first = twin.map_or(0, |twin| earlier[twin]);
            (first..=labels).map(|label| [earlier, &[label][..]].concat())
        });
        choices = extended.collect();
        let most = most.unwrap_or(MOST);
        if choices.len() > most {
            let message = format!(
                "there are more than {most} ways to bind {labels} mesh axes to {mesh}; \
                 use fewer axes, or raise `most_layouts`"
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
    }
    let bindings = |choice: Vec<usize>| {
        let of = |label| {
            let bound = axes.iter().zip(&choice).filter(|(_, chosen)| **chosen == label);
            bound.map(|((name, _), _)| (*name).to_owned()).collect()
        };
        (0..labels).map(of).collect()
    };
    Ok(choices.into_iter().map(bindings).collect())
}
