//! `--strict`, which every command that gives a verdict takes.

#[derive(Clone, Copy, clap::Args)]
pub struct Strictness {
    /// Fail on warnings too. What could not be checked is still incomplete
    #[arg(long)]
    pub strict: bool,
}
