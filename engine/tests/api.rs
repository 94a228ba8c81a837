//! The engine as another program uses it: from plain threads, with no runtime and no environment.

use std::fs;
use std::path::Path;

use shardlens_engine::{Access, Config, Confinement, Engine, Error};
use shardlens_shared::api::{JobState, Request, ScanRequest, Task};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::container::npy_header;
use shardlens_shared::quant::Window;
use shardlens_shared::source::{Fault, Location};
use shardlens_shared::verdict::{Code, Status};

fn input(path: &Path) -> Input {
    Input::At(Location::Path(path.display().to_string()))
}

/// A folder with a 2 by 3 matrix of the values 1 to 6, and an engine that keeps its state there.
fn setup() -> (tempfile::TempDir, Input, Engine) {
    let folder = tempfile::tempdir().unwrap();
    let mut file = npy_header("<f4", &[2, 3]);
    file.extend([1f32, 2.0, 3.0, 4.0, 5.0, 6.0].iter().flat_map(|value| value.to_le_bytes()));
    let path = folder.path().join("weight.npy");
    fs::write(&path, file).unwrap();
    let engine = Engine::new(Config::new(folder.path().join("state"))).unwrap();
    (folder, input(&path), engine)
}

fn scan(source: Input) -> Request {
    Request::new(Task::Scan(ScanRequest { source, placement: PathMapping::default() }))
}

#[test]
fn values_are_read_by_window() {
    let (_folder, source, engine) = setup();
    let checkpoint = engine.open(&source, &PathMapping::default()).unwrap();
    let view = checkpoint.weights.all[0].values().unwrap();
    let read = |window: Window| {
        let mut values = Vec::new();
        let take = |piece: &[f32]| {
            values.extend_from_slice(piece);
            Ok::<_, Error>(())
        };
        engine.read(view, &window, take).map(|()| values)
    };
    assert_eq!(read(Window { rows: 0..2, columns: 1..3 }), Ok(vec![2.0, 3.0, 5.0, 6.0]));
    assert_eq!(read(Window::default()), Ok(vec![]));
    assert!(matches!(read(Window { rows: 0..3, columns: 0..3 }), Err(Error::Input(_))));
}

#[test]
fn another_engine_finds_and_resumes_a_job_unless_it_is_confined() {
    let (_folder, source, engine) = setup();
    let job = engine.start(scan(source)).unwrap();
    let report = job.wait().unwrap();
    assert_eq!(job.state(), JobState::Finished { status: Status::Passed });
    assert_eq!(job.cancel(), Ok(false));

    let found = Engine::new(engine.config().clone()).unwrap().job(job.id()).unwrap().unwrap();
    assert_eq!(found.wait(), Ok(report));
    let resumed = found.resume(found.request().clone()).unwrap().wait().unwrap();
    assert!(resumed.findings().iter().any(|finding| finding.code == Code::Reused));

    let mut config = engine.config().clone();
    config.access = Access::Confined(Confinement::default());
    assert!(Engine::new(config).unwrap().jobs().is_empty());
}

#[test]
fn a_cancel_and_a_bad_input_are_different_errors() {
    let (folder, _, engine) = setup();
    let absent = engine.start(scan(input(&folder.path().join("absent")))).unwrap().wait();
    assert!(matches!(absent, Err(Error::Input(error)) if error.fault == Fault::Missing));

    // This server never answers, so the job lasts until it is cancelled.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/model.safetensors", silent.local_addr().unwrap());
    let job = engine.start(scan(Input::At(url.parse().unwrap()))).unwrap();
    assert!(matches!(job.resume(job.request().clone()), Err(Error::JobActive(_))));
    assert_eq!(job.cancel(), Ok(true));
    assert_eq!(job.wait(), Err(Error::Cancelled));
}
