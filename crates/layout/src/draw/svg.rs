//! Drawings as SVG.

use std::ops::Range;

use super::{Drawing, abridge, piece_label};

/// The advance of one character and the height of one line, in pixels.
const CHARACTER: usize = 8;
const LINE: usize = 24;

/// Their number is prime, so that neighbours in a column differ too on the usual meshes.
const COLOURS: [&str; 7] =
    ["#bed6ee", "#f6cfc0", "#c5e8c3", "#e3cdf0", "#f5e6b0", "#bde8e4", "#f3c6da"];

impl Drawing {
    /// The drawing as an SVG document. Cells are in proportion to their shards, as far as their
    /// labels allow.
    pub fn to_svg(&self) -> String {
        let room = |label: &str| (label.chars().count() + 2) * CHARACTER;
        let cells = self.panels.iter().flat_map(|panel| panel.cells.iter().flatten());
        let labels = cells.map(|cell| abridge(cell)).chain(self.columns.iter().map(piece_label));
        let widths = extents(&self.columns, 360, labels.map(|l| room(&l)).max().unwrap_or(0));
        let heights = extents(&self.rows, 240, LINE);
        let margin = self.rows.iter().map(|row| room(&piece_label(row))).max().unwrap_or(0);

        let mut page = Page { body: String::new(), bottom: 0, right: 0 };
        page.line(&self.title);
        let mut colours = COLOURS.iter().cycle();
        for panel in &self.panels {
            panel.heading.iter().for_each(|heading| page.line(heading));
            let mut x = margin;
            for (column, width) in self.columns.iter().zip(&widths) {
                page.label(x, *width, LINE, &piece_label(column));
                x += width;
            }
            page.bottom += LINE;
            for ((row, cells), &height) in self.rows.iter().zip(&panel.cells).zip(&heights) {
                page.label(0, margin, height, &piece_label(row));
                let mut x = margin;
                for ((cell, &width), colour) in cells.iter().zip(&widths).zip(&mut colours) {
                    page.cell(x, width, height, colour, cell);
                    x += width;
                }
                page.bottom += height;
            }
        }
        self.footer.iter().for_each(|footer| page.line(footer));
        page.finish()
    }
}

/// Shares `total` pixels among `pieces` by their lengths, giving each at least `least`.
fn extents(pieces: &[Option<Range<usize>>], total: usize, least: usize) -> Vec<usize> {
    let all = pieces.iter().flatten().map(Range::len).sum::<usize>() as f64;
    let share = |range: &Range<usize>| (range.len() as f64 / all * total as f64) as usize;
    pieces.iter().map(|piece| piece.as_ref().map_or(2 * LINE, share).max(least)).collect()
}

/// A document that grows downwards. Everything is drawn at its current `bottom`.
struct Page {
    body: String,
    bottom: usize,
    right: usize,
}

impl Page {
    fn line(&mut self, text: &str) {
        self.label(0, (text.chars().count() + 2) * CHARACTER, LINE, text);
        self.bottom += LINE;
    }

    fn label(&mut self, x: usize, width: usize, height: usize, text: &str) {
        self.right = self.right.max(x + width);
        let (x, y) = (x + width / 2, self.bottom + height / 2 + 4);
        // Axis names cannot hold markup, so no text here needs escaping.
        self.body += &format!("<text x=\"{x}\" y=\"{y}\">{text}</text>\n");
    }

    fn cell(&mut self, x: usize, width: usize, height: usize, colour: &str, devices: &str) {
        // A list of CPUs alone has only their numbers.
        let kind = if devices.contains(':') { "" } else { "cpu:" };
        self.body += &format!(
            "<rect x=\"{x}\" y=\"{}\" width=\"{width}\" height=\"{height}\" \
             fill=\"{colour}\" stroke=\"#333\"><title>{kind}{devices}</title></rect>\n",
            self.bottom
        );
        self.label(x, width, height, &abridge(devices));
    }

    fn finish(self) -> String {
        let (width, height) = (self.right + CHARACTER, self.bottom + CHARACTER);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"monospace\" font-size=\"13\" \
             text-anchor=\"middle\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
            self.body
        )
    }
}
