//! What the viewer and the server say to each other. `docs/server.md` lists the routes.

mod job;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use job::{JobInfo, JobState};

use crate::checkpoint::PathMapping;
pub use crate::request::{
    CheckRequest, ConversionRequest, Depth, DiffDepth, DiffRequest, FingerprintRequest, Kind, MergeRequest,
    PairingOptions, Request, ScanRequest, SlurmChoice, Sources, Task, VerifyRequest,
};
use crate::table::{Cell, Table, Tone};
use crate::verdict::Status;
pub use crate::work::Progress;

/// The request header that carries the access token. `Authorization: Bearer` does too.
pub const TOKEN_HEADER: &str = "x-shardlens-token";

/// Response headers of `api/read`, which carry the fields of a [`crate::source::Reading`].
pub mod read_headers {
    pub const START: &str = "x-start";
    pub const SIZE: &str = "x-size";
    pub const VERSION: &str = "x-version";
}

/// How the server was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub version: String,
    pub sources: Vec<String>,
    /// The folders that may be browsed.
    pub folders: Vec<String>,
    pub placement: PathMapping,
    pub hub_endpoint: String,
    /// Where shared links should point, if not at this server.
    pub viewer_url: Option<String>,
    /// Whether `sbatch` is there.
    pub slurm: bool,
}

/// A report that the server keeps for anyone who has its address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Saved {
    /// Unguessable.
    pub id: String,
    pub name: String,
    pub saved_at: String,
    pub status: Status,
    /// The verdict as its page words it. Format versions 1 and 2 lack this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<(Tone, String)>,
}

impl Saved {
    pub fn badge(&self) -> Cell {
        match (&self.verdict, self.status) {
            (Some((tone, word)), _) => Cell::Verdict(*tone, word.clone()),
            // It may rest on a manifest alone, and green is only for what was proved.
            (None, Status::Passed) => Cell::Verdict(Tone::Neutral, "no faults".to_owned()),
            (None, status) => Cell::Verdict(status.into(), status.to_string()),
        }
    }

    pub fn table(all: &[Self]) -> Table {
        let row = |saved: &Self| {
            [Cell::of_name(&saved.name), saved.badge(), Cell::of_text(&saved.saved_at), Cell::of_name(&saved.id)]
        };
        Table::new(["report", "status", "saved", "id"], all.iter().map(row))
    }
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Child {
    pub name: String,
    /// `None` for a folder.
    pub size: Option<u64>,
}
