//! `--strict`, which every command that gives a verdict takes.

use shardlens_shared::share::Bundle;
use shardlens_shared::verdict::Verdict;

#[derive(Clone, Copy, clap::Args)]
pub struct Strictness {
    /// Fail on warnings too. What could not be checked is still incomplete
    #[arg(long)]
    pub strict: bool,
}

impl Strictness {
    pub fn apply(self, verdict: &mut Verdict) {
        if self.strict {
            verdict.strict();
        }
    }

    /// The reader of a link must get the verdict that its sender saw.
    pub fn applied_to(self, mut bundle: Bundle) -> Bundle {
        if self.strict {
            bundle.strict();
        }
        bundle
    }
}
