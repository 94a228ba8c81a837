//! A scratch folder in which the binary runs, cut off from the user's settings and the network.

pub mod browser;
pub mod hub;
pub mod relay;
pub mod server;
pub mod tensors;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The one that Cargo built, unless an installed one is to be tested.
pub fn binary() -> String {
    std::env::var("SHARDLENS_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_shardlens").to_owned())
}

pub fn fixture(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join("fixtures").join(path).display().to_string()
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn folders_in(folder: &str) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).map(|path| path.display().to_string()).collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Bytes that repeat only after a long while, and differ with `seed`.
pub fn noise(length: usize, seed: u64) -> Vec<u8> {
    (0..length as u64)
        .map(|n| {
            ((n + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
                >> 56) as u8
        })
        .collect()
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| tokio::runtime::Runtime::new().unwrap())
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        let (home, state) = (sandbox.path("home"), sandbox.path("state"));
        // Nothing listens on port 1, so no default can reach the real Hub or S3.
        sandbox
            .with("HOME", &home)
            .with("SHARDLENS_STATE_DIR", &state)
            .with("HF_ENDPOINT", "http://127.0.0.1:1")
            .with("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    }

    /// With the examples of `shardlens demo`.
    pub fn with_demo() -> Self {
        let sandbox = Self::new();
        sandbox.run("demo --no-serve --dir .").exits(0);
        sandbox
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Makes reads of files with `slow` in their path wait while the file `gate` exists, and those
    /// of files with `failing` in it fail.
    pub fn with_faulty_disk(self) -> Self {
        static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| {
            let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faulty_disk-{}.so", std::process::id()));
            let status = Command::new("cc")
                .args(["-shared", "-fPIC", "-o"])
                .arg(&library)
                .arg(fixture("../support/faulty_disk.c"))
                .status();
            assert!(status.unwrap().success());
            library
        });
        let gate = self.write("gate", "");
        self.with("LD_PRELOAD", &library.display().to_string()).with("DISK_GATE", &gate)
    }

    /// Waits until a read hangs at the gate.
    pub fn await_hung_read(&self) {
        eventually("a read to hang", || fs::remove_file(self.path("gate.reached")).ok());
    }

    pub fn open_gate(&self) {
        fs::remove_file(self.path("gate")).unwrap();
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Copies a file or folder of the fixtures here, under the name `to`.
    pub fn copy(&self, from: &str, to: &str) {
        Ran::of(self.program("cp").args(["-r", &fixture(from), to])).exits(0);
    }

    pub fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
    }

    /// Writes files of these sizes in `folder`, and their SHA256SUMS, whose name it returns.
    pub fn summed(&self, folder: &str, files: &[(&str, usize)]) -> String {
        let line = |(seed, (name, size)): (u64, &(&str, usize))| {
            self.write(&format!("{folder}/{name}"), noise(*size, seed));
            format!("{}  {name}\n", sha256(noise(*size, seed)))
        };
        self.write(&format!("{folder}/SHA256SUMS"), (0..).zip(files).map(line).collect::<String>())
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var("PATH").unwrap()).envs(self.variables.clone());
        command.current_dir(self.folder.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(&binary());
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Runs a shell line, in which `$S` is the binary.
    pub fn shell(&self, line: &str) -> Ran {
        Ran::of(self.program("sh").args(["-c", line]).env("S", binary()))
    }

    pub fn json(&self, arguments: &str) -> Answer {
        self.run(&format!("{arguments} --json")).answer()
    }

    pub fn spawn(&self, arguments: &str) -> Running {
        Running(Some(self.command(arguments).spawn().unwrap()))
    }

    pub fn latest_job(&self) -> String {
        eventually("a job", || Some(self.json("jobs").0["jobs"][0]["id"].as_str()?.to_owned()))
    }
}

/// A process that is killed when it is dropped.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Also checks that the exit status is the one for its `status`.
    #[track_caller]
    pub fn answer(self) -> Answer {
        let answer: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"));
        assert_eq!(
            Some(&answer["status"].as_str().unwrap()),
            ["passed", "failed", "incomplete"].get(self.code as usize),
            "{self:#?}"
        );
        Answer(answer)
    }
}

#[derive(Debug)]
pub struct Answer(pub Value);

impl Answer {
    #[track_caller]
    pub fn is(self, status: &str) -> Self {
        assert_eq!(self.0["status"], status, "{:#}", self.0["findings"]);
        self
    }

    pub fn list(&self, field: &str) -> &[Value] {
        self.0[field].as_array().unwrap_or_else(|| panic!("no {field} in {:#}", self.0))
    }

    /// It has a finding of this `code` whose message holds `text`.
    #[track_caller]
    pub fn finds(self, code: &str, text: &str) -> Self {
        let is_it = |finding: &Value| finding["code"] == code && finding["message"].as_str().unwrap().contains(text);
        assert!(self.list("findings").iter().any(is_it), "no {code} with {text:?} in {:#}", self.0["findings"]);
        self
    }

    #[track_caller]
    pub fn lacks(self, code: &str) -> Self {
        assert!(self.list("findings").iter().all(|finding| finding["code"] != code), "{:#}", self.0["findings"]);
        self
    }

    /// One `field` of each item in a list.
    pub fn column(&self, list: &str, field: &str) -> Value {
        self.list(list).iter().map(|item| item[field].clone()).collect()
    }

    pub fn named(&self, list: &str, name: &str) -> &Value {
        self.list(list)
            .iter()
            .find(|item| item["name"] == name)
            .unwrap_or_else(|| panic!("no {name} in {:#}", self.0[list]))
    }
}
