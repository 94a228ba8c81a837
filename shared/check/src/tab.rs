//! The pages that a source has in the viewer and in exports.

/// Which of a source's pages is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SourceTab {
    #[default]
    Overview,
    Tensors,
    Structure,
    Run,
    Scan,
    Diff,
    Fingerprint,
    Raw,
}

impl SourceTab {
    pub const ALL: &[Self] = &[
        Self::Overview,
        Self::Tensors,
        Self::Structure,
        Self::Run,
        Self::Scan,
        Self::Diff,
        Self::Fingerprint,
        Self::Raw,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Tensors => "Tensors",
            Self::Structure => "Structure",
            Self::Run => "Run",
            Self::Scan => "Scan",
            Self::Diff => "Compare",
            Self::Fingerprint => "Fingerprint",
            Self::Raw => "Raw",
        }
    }
}
