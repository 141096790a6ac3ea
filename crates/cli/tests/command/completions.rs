//! `isoshard completions`.

use crate::help::Help;
use crate::sandbox::Sandbox;

/// What bash offers for the last word of `line`, which may be empty.
fn offers(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let words: Vec<_> = line.split(' ').map(|word| format!("'{word}'")).collect();
    let (last, words) = (words.len() - 1, words.join(" "));
    let printed = sandbox.bash(&format!(
        r#"eval "$(isoshard completions bash)"
        COMP_WORDS=({words}) COMP_CWORD={last}
        _isoshard isoshard "${{COMP_WORDS[{last}]}}" "${{COMP_WORDS[{last} - 1]}}"
        printf '%s\n' "${{COMPREPLY[@]}}" | sort"#
    ));
    printed.split_whitespace().map(String::from).collect()
}

#[test]
fn bash_offers_subcommands_flags_choices_and_files() {
    let sandbox = Sandbox::new();
    let cases: [(&str, &[&str]); 8] = [
        ("isoshard co", &["completions", "convert"]),
        ("isoshard map ex", &["export"]),
        ("isoshard map export --r", &["--rules"]),
        ("isoshard convert a b --to z", &["zero1", "zero2", "zero3"]),
        ("isoshard convert a b --dtype b", &["bfloat16"]),
        ("isoshard matmul -o ", &["a.npy", "b.npy"]),
        ("isoshard matmul --mesh ", &[]),
        ("isoshard matmul --spill-folder ", &[]),
    ];
    for (line, expected) in cases {
        assert_eq!(offers(&sandbox, line), expected, "{line}");
    }
}

#[test]
fn every_shell_has_a_script_with_every_subcommand() {
    let (sandbox, all) = (Sandbox::new(), Help::all("-h"));
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = sandbox.text(&format!("completions {shell}"));
        assert!(all.iter().flat_map(Help::subcommands).all(|it| script.contains(it)), "{shell}");
        assert_eq!(sandbox.json(&format!("completions {shell}"))["script"], script);
    }
    sandbox.refuses("completions csh", 2, &["csh", "zsh"]);
}
