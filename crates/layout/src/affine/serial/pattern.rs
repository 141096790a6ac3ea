//! The regular expressions by which DeepSpeed names a parameter.

/// The characters that Python's `re.escape` escapes.
const SPECIAL: &str = "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c";

/// The pattern that matches just `name`, as DeepSpeed writes it: `^a\.b$` for `a.b`.
pub fn escape_pattern(name: &str) -> String {
    let mut pattern = String::from('^');
    for character in name.chars() {
        pattern.extend(SPECIAL.contains(character).then_some('\\'));
        pattern.push(character);
    }
    pattern + "$"
}

/// The one name that `pattern` matches, or `None` if it is not an escaped name between `^` and `$`.
pub fn unescape_pattern(pattern: &str) -> Option<String> {
    let mut characters = pattern.strip_prefix('^')?.strip_suffix('$')?.chars();
    let mut name = String::new();
    while let Some(character) = characters.next() {
        name.push(match character {
            '\\' => characters.next().filter(|escaped| !escaped.is_ascii_alphanumeric())?,
            _ if "()[]{}?*+|^$.".contains(character) => return None,
            _ => character,
        });
    }
    Some(name)
}
