//! The names of the files that ranks save.

use crate::formats::listing::number;

/// One of a checkpoint's files. `rank` is the data-parallel rank, although names call it `pp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RankFile {
    /// The model of stages 0 to 2.
    Model { slice: usize },
    /// One rank's model in stage 3.
    ShardedModel { slice: usize, rank: usize },
    /// One rank's master weights and optimizer state. A bf16 job puts `bf16_` before the name.
    Optimizer { slice: usize, rank: usize },
}

impl RankFile {
    /// The file whose name is `stem` and then `.pt`.
    pub(super) fn from_stem(stem: &str) -> Option<Self> {
        let ranks = |text: &str| {
            let (rank, slice) = text.strip_prefix("zero_pp_rank_")?.split_once("_mp_rank_")?;
            Some((number(slice)?, number(rank)?))
        };
        if let Some(text) = stem.strip_suffix("optim_states") {
            // Early releases left the underscore out.
            let text = text.strip_suffix('_').unwrap_or(text);
            let (slice, rank) = ranks(text.strip_prefix("bf16_").unwrap_or(text))?;
            return Some(RankFile::Optimizer { slice, rank });
        }
        let text = stem.strip_suffix("_model_states")?;
        match text.strip_prefix("mp_rank_") {
            Some(slice) => Some(RankFile::Model { slice: number(slice)? }),
            None => ranks(text).map(|(slice, rank)| RankFile::ShardedModel { slice, rank }),
        }
    }

    /// Its name in a job that does or does not compute in bf16.
    pub(super) fn name(self, is_bf16: bool) -> String {
        let prefix = if is_bf16 { "bf16_" } else { "" };
        match self {
            RankFile::Model { slice } => format!("mp_rank_{slice:02}_model_states.pt"),
            RankFile::ShardedModel { slice, rank } => {
                format!("zero_pp_rank_{rank}_mp_rank_{slice:02}_model_states.pt")
            }
            RankFile::Optimizer { slice, rank } => {
                format!("{prefix}zero_pp_rank_{rank}_mp_rank_{slice:02}_optim_states.pt")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_parsed_as_they_are_made() {
        let (slice, rank) = (101, 10);
        for file in [
            RankFile::Model { slice },
            RankFile::ShardedModel { slice, rank },
            RankFile::Optimizer { slice, rank },
        ] {
            for name in [file.name(false), file.name(true)] {
                assert_eq!(RankFile::from_stem(name.trim_end_matches(".pt")), Some(file));
            }
        }
        let early = RankFile::from_stem("zero_pp_rank_3_mp_rank_00optim_states");
        assert_eq!(early, Some(RankFile::Optimizer { slice: 0, rank: 3 }));
        assert_eq!(RankFile::from_stem("._mp_rank_00_model_states"), None);
    }
}
