//! Digests in the order that they were asked for, whatever order they are ready in.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};

use futures::FutureExt;
use shardlens_engine::system::io_error;
use shardlens_engine::{Engine, HashInput, Hashing};
use shardlens_shared::digest::{Algorithm, Hasher};
use shardlens_shared::source::{Fault, Hashed, Located, Location, SourceError};
use shardlens_shared::verdict::Code;

use crate::cli::Output;

enum Step {
    /// A pipe or device, which is read when its turn comes.
    Stream(OsString),
    Ready(Result<Hashed, SourceError>),
}

pub struct Ordered {
    hashing: Hashing,
    /// For each file that the engine hashes, its position among all names.
    turns: Vec<usize>,
    /// By position among all names. A file that is still being hashed has none.
    steps: HashMap<usize, Step>,
    turn: usize,
}

impl Ordered {
    pub async fn start(engine: &Engine, names: Vec<OsString>) -> Self {
        let (mut files, mut turns, mut steps) = (Vec::new(), Vec::new(), HashMap::new());
        for (turn, name) in names.into_iter().enumerate() {
            match file_or_step(engine, name).await {
                Ok(file) => {
                    files.push(file);
                    turns.push(turn);
                }
                Err(step) => _ = steps.insert(turn, step),
            }
        }
        Self { hashing: engine.hash(files), turns, steps, turn: 0 }
    }

    /// The next file's size and digest. What is printed so far is flushed before any wait.
    pub async fn next(&mut self, out: &mut Output) -> Result<(u64, String), SourceError> {
        let turn = self.turn;
        self.turn += 1;
        let hashed = loop {
            match self.steps.remove(&turn) {
                Some(Step::Ready(result)) => break result?,
                Some(Step::Stream(name)) => {
                    out.flush();
                    break hash_stream(&name).map_err(io_error)?;
                }
                None => {}
            }
            let ended = match self.hashing.next().now_or_never() {
                Some(ended) => ended,
                None => {
                    out.flush();
                    self.hashing.next().await
                }
            };
            let (position, outcome) = ended.ok_or_else(|| SourceError::other("hashing ended early"))?;
            self.steps.insert(self.turns[position], Step::Ready(outcome.map_err(Into::into)));
        };
        Ok((hashed.size, hashed.sha256()?.to_owned()))
    }
}

/// The regular file that `name` stands for, or else what to do when its turn comes.
async fn file_or_step(engine: &Engine, name: OsString) -> Result<HashInput, Step> {
    match (std::fs::metadata(&name), remote(&name)) {
        (Ok(file), _) if file.is_file() && name != "-" => Ok(HashInput::local(name.into(), file.len())),
        (Err(_), Some(at)) => match engine.source().locate(&at).await {
            Ok(Located::File { at, listed }) => Ok(HashInput::at(at, listed.size)),
            Ok(Located::Folder { .. }) => Err(Step::Ready(Err(SourceError::other("Is a directory")))),
            Err(error) => Err(Step::Ready(Err(error))),
        },
        _ => Err(Step::Stream(name)),
    }
}

fn remote(name: &OsStr) -> Option<Location> {
    name.to_str()?.parse().ok().filter(|at| !matches!(at, Location::Path(_)))
}

pub fn code_of(error: &SourceError) -> Code {
    if error.fault == Fault::Missing { Code::MissingFile } else { Code::UnusableInput }
}

/// `-` is standard input.
pub fn open(name: &OsStr) -> io::Result<Box<dyn Read>> {
    Ok(if name == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(name)?) })
}

fn hash_stream(name: &OsStr) -> io::Result<Hashed> {
    let (mut stream, mut hasher) = (open(name)?, Hasher::new(&[Algorithm::Sha256], 0));
    let (mut buffer, mut size) = (vec![0; 256 << 10], 0);
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => return Ok(Hashed::new(size, hasher.finish())),
            Ok(count) => {
                hasher.update(&buffer[..count]);
                size += count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
