//! Digests in the order that they were asked for, whatever order they are ready in.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::sync::Arc;

use futures::FutureExt;
use shardlens_shared::digest::{Algorithm, Hashed, Hasher};
use shardlens_shared::finding::Code;
use shardlens_shared::source::{Fault, Located, Location, Source, SourceError};

use crate::cli::Output;
use crate::hash::{self, Job, Target};
use crate::source::{NativeSource, io_error};
use crate::work::{Options, ResultReceiver};

enum Step {
    /// A pipe or device, which is read when its turn comes.
    Stream(OsString),
    Ready(Result<Hashed, SourceError>),
}

pub struct Ordered {
    working: ResultReceiver<Hashed>,
    steps: HashMap<usize, Step>,
    turn: usize,
}

impl Ordered {
    pub async fn start(machine: &Arc<NativeSource>, names: Vec<OsString>, options: Options) -> Self {
        let (mut jobs, mut steps) = (Vec::new(), HashMap::new());
        for (number, name) in names.into_iter().enumerate() {
            let job = |at, size| Job { number, at, size, algorithms: vec![Algorithm::Sha256] };
            match (std::fs::metadata(&name), remote(&name)) {
                (Ok(file), _) if file.is_file() && name != "-" => {
                    jobs.push(job(Target::Local(name.into()), file.len()))
                }
                (Err(_), Some(at)) => match machine.locate(&at).await {
                    Ok(Located::File { at, listed }) => jobs.push(job(at.into(), listed.size.unwrap_or(0))),
                    Ok(Located::Folder { .. }) => {
                        _ = steps.insert(number, Step::Ready(Err(SourceError::other("Is a directory"))))
                    }
                    Err(error) => _ = steps.insert(number, Step::Ready(Err(error))),
                },
                _ => _ = steps.insert(number, Step::Stream(name)),
            }
        }
        Self { working: hash::start(machine, jobs, options), steps, turn: 0 }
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
            let ended = match self.working.next().now_or_never() {
                Some(ended) => ended,
                None => {
                    out.flush();
                    self.working.next().await
                }
            };
            let (number, outcome) = ended.ok_or_else(|| SourceError::other("hashing ended early"))?;
            self.steps.insert(number, Step::Ready(outcome.map(|done| done.output).map_err(Into::into)));
        };
        Ok((hashed.size, hashed.sha256()?.to_owned()))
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
