//! Drawings in box characters.

use std::fmt;

use super::{Drawing, abridge, piece_label};

/// Further pieces are left out, with a note; the SVG has them all.
const MAX_COLUMNS: usize = 16;
const MAX_ROWS: usize = 32;
const MAX_PANELS: usize = 16;

impl fmt::Display for Drawing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> = self.rows.iter().take(MAX_ROWS).map(piece_label).collect();
        let columns: Vec<_> = self.columns.iter().take(MAX_COLUMNS).map(piece_label).collect();
        let panels = &self.panels[..self.panels.len().min(MAX_PANELS)];

        let cells = panels.iter().flat_map(|panel| panel.cells.iter().flatten());
        let widest = cells.chain(&columns).map(|label| abridge(label).chars().count()).max();
        let width = widest.unwrap_or(0).max(3) + 2;
        let margin = rows.iter().map(String::len).max().unwrap_or(0);
        let line = |label: &str, [left, middle, right]: [&str; 3], cells: &[String]| {
            let cells = cells[..columns.len()].iter().map(|c| format!("{:^width$}", abridge(c)));
            let cells = cells.collect::<Vec<_>>().join(middle);
            format!("\n{label:>margin$} {left}{cells}{right}").trim_end().to_owned()
        };
        let rule = |corners: [&str; 3]| {
            let [left, middle, right] = corners;
            let dashes = vec!["─".repeat(width); columns.len()].join(middle);
            format!("\n{:margin$} {left}{dashes}{right}", "")
        };

        f.write_str(&self.title)?;
        for panel in panels {
            if let Some(heading) = &panel.heading {
                write!(f, "\n{heading}")?;
            }
            f.write_str(&line("", [" "; 3], &columns))?;
            for (row, (label, cells)) in rows.iter().zip(&panel.cells).enumerate() {
                f.write_str(&rule(if row == 0 {
                    ["┌", "┬", "┐"]
                } else {
                    ["├", "┼", "┤"]
                }))?;
                f.write_str(&line(label, ["│"; 3], cells))?;
            }
            f.write_str(&rule(["└", "┴", "┘"]))?;
        }
        for (all, shown, what) in [
            (self.rows.len(), rows.len(), "rows"),
            (self.columns.len(), columns.len(), "columns"),
            (self.panels.len(), panels.len(), "grids"),
        ] {
            if shown < all {
                write!(f, "\nshowing the first {shown} of {all} {what}")?;
            }
        }
        self.footer.iter().try_for_each(|footer| write!(f, "\n{footer}"))
    }
}
