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
use crate::table::{Cell, Table};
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
}

impl Saved {
    pub fn table(all: &[Self]) -> Table {
        let row = |saved: &Self| {
            [
                Cell::of_name(&saved.name),
                Cell::Verdict(saved.status.into(), saved.status.to_string()),
                Cell::of_text(&saved.saved_at),
                Cell::of_name(&saved.id),
            ]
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
