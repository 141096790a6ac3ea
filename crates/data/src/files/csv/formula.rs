//! Keeping a spreadsheet from running a cell's text, by an apostrophe before it.

/// Whether a spreadsheet would take `text` for a formula, or it is such a text after apostrophes.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// `text`, after an apostrophe if it would be a formula.
pub(super) fn guarded(text: String) -> String {
    if is_formula(&text) { format!("'{text}") } else { text }
}

/// `text` without the apostrophe that kept it from being a formula.
pub(super) fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}
