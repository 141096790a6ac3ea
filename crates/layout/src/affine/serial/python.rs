//! What Python writes that JSON does not allow.

use std::borrow::Cow;

/// Puts quotes around a bare `NaN`, `Infinity` or `-Infinity`, and around an integer that is a key.
pub(super) fn quote_bare_words(text: &str) -> Cow<'_, str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let bytes = text.as_bytes();
    let (mut quoted, mut copied) = (String::new(), 0);
    let (mut at, mut is_in_string) = (0, false);
    while let Some(byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => at += 1,
            _ if !is_in_string && is_in_word(byte) => {
                at += bytes[at..].iter().take_while(|byte| is_in_word(byte)).count();
                let word = &text[start..at];
                let is_key = byte.is_ascii_digit() && text[at..].trim_start().starts_with(':');
                if is_key || matches!(word, "NaN" | "Infinity" | "-Infinity") {
                    quoted.extend([&text[copied..start], "\"", word, "\""]);
                    copied = at;
                }
            }
            _ => {}
        }
    }
    if copied == 0 { text.into() } else { (quoted + &text[copied..]).into() }
}
