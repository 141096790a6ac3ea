//! The command as its help shows it.

use crate::sandbox::Sandbox;

/// The help of the command itself, or of a subcommand.
pub(crate) struct Help {
    /// Such as `isoshard map check`.
    pub(crate) name: String,
    text: String,
}

impl Help {
    /// Every help that `flag` gives, which is `-h` or `--help`. Each comes before those below it.
    pub(crate) fn all(flag: &str) -> Vec<Help> {
        Help::from(&Sandbox::new(), "isoshard".to_owned(), flag)
    }

    fn from(sandbox: &Sandbox, name: String, flag: &str) -> Vec<Help> {
        let help = Help { text: sandbox.bash(&format!("{name} {flag}")), name };
        let below = |word| Help::from(sandbox, format!("{} {word}", help.name), flag);
        let below: Vec<_> = help.subcommands().flat_map(below).collect();
        [help].into_iter().chain(below).collect()
    }

    /// The lines under `heading`, up to an empty one.
    pub(crate) fn section(&self, heading: &str) -> impl Iterator<Item = &str> {
        let lines = self.text.lines().skip_while(move |line| *line != heading).skip(1);
        lines.take_while(|line| !line.is_empty()).map(str::trim)
    }

    /// Those directly below it, but for clap's own `help`.
    pub(crate) fn subcommands(&self) -> impl Iterator<Item = &str> {
        let names = self.section("Commands:").filter_map(|line| line.split(' ').next());
        names.filter(|name| *name != "help")
    }
}
