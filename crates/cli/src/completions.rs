//! `isoshard completions`: the script with which a shell completes the command.

use std::fmt;

use clap::{Arg, Args, Command, ValueHint};
use clap_complete::Shell;
use serde_json::{Value, json};

use crate::report::Report;

#[derive(Debug, Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The shell to write the script for
    shell: Shell,
}

const EXAMPLES: &str = "\
Examples:
  isoshard completions bash > ~/.local/share/bash-completion/completions/isoshard
  isoshard completions zsh > ~/.zfunc/_isoshard
  isoshard completions fish > ~/.config/fish/completions/isoshard.fish";

impl Arguments {
    pub(crate) fn run(&self, command: Command) -> impl Report + use<> {
        let (name, mut text) = (command.get_name().to_owned(), Vec::new());
        // It panics if it cannot write, so it is not given standard output.
        clap_complete::generate(self.shell, &mut with_hints(command), name, &mut text);
        Script { shell: self.shell, text: String::from_utf8_lossy(&text).into_owned() }
    }
}

/// Marks the values that are not paths. Without a hint, a shell would offer files for them.
fn with_hints(command: Command) -> Command {
    let hinted = |argument: Arg| match argument.get_value_hint() {
        ValueHint::Unknown if argument.get_action().takes_values() => {
            argument.value_hint(ValueHint::Other)
        }
        _ => argument,
    };
    command.mut_args(hinted).mut_subcommands(with_hints)
}

struct Script {
    shell: Shell,
    text: String,
}

impl Report for Script {
    fn to_json(&self) -> Value {
        json!({ "shell": self.shell.to_string(), "script": self.text })
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text.trim_end())
    }
}
