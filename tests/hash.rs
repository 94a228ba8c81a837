//! `hash` beside the real `sha256sum`, and the engine beside `sha2` and faulty disks.

use std::os::unix::process::CommandExt;

use proptest::prelude::*;
use serde_json::json;

use crate::support::{Ran, Sandbox, noise, seeded, sha256};

#[test]
fn it_behaves_as_sha256sum_does() {
    let sandbox = Sandbox::new();
    ["a", "b c", "back\\slash", "new\nline", "-dash"]
        .iter()
        .for_each(|name| _ = sandbox.write(&format!("d/{name}"), name));
    sandbox.shell(r"printf x > d/$(printf '\377'); sha256sum d/* > good; sha256sum --tag d/* > tagged").exits(0);
    let (a, wrong) = (sha256("a"), sha256(""));
    sandbox.write(
        "mixed",
        format!("# comment\n{a}  d/a\nrubbish\n{wrong}  d/b c\n{a}  absent\n{} *d/a\r\n", a.to_uppercase()),
    );
    sandbox.write("sloppy", format!("{a}  d/a\nrubbish\n"));
    sandbox.write("absentees", format!("{a}  absent\n"));
    let plain = [
        "d/*",
        "--tag d/*",
        "-b d/*",
        "-z d/*",
        "< good",
        "d/a - d/a < good",
        "d/a absent d",
        "/proc/version",
        "--quiet d/a",
        "-c --tag good",
    ];
    let lists = ["good", "tagged", "mixed", "sloppy", "absentees", "d/a", "absent", "- < mixed", "good mixed"];
    let checks = ["", "--quiet", "--status", "--strict", "--ignore-missing", "-w"]
        .map(|flag| lists.map(|list| format!("-c {flag} {list}")));
    for arguments in plain.into_iter().chain(checks.as_flattened().iter().map(String::as_str)) {
        let [theirs, ours] = ["sha256sum", "$S hash"].map(|program| sandbox.shell(&format!("{program} {arguments}")));
        assert_eq!((ours.code, &ours.stdout), (theirs.code, &theirs.stdout), "{arguments}: {}", ours.stderr);
        if !theirs.stderr.contains("--help") {
            assert_eq!(ours.stderr.replace("shardlens:", "sha256sum:"), theirs.stderr, "{arguments}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn every_kernel_agrees_with_sha2(
        lengths in prop::collection::vec((prop::sample::select(vec![0usize, 56, 64, 128, 1024, 65_536, 131_072]), 0..3usize), 1..40),
        threads in 1..4,
    ) {
        let sandbox = Sandbox::new();
        let contents: Vec<Vec<u8>> = (0..).zip(lengths).map(|(seed, (edge, offset))| noise((edge + offset).saturating_sub(1), seed)).collect();
        let names: Vec<String> = contents.iter().enumerate().map(|(n, content)| sandbox.write(&n.to_string(), content)).collect();
        for kernel in ["single", "sha-ni-x2", "avx512"] {
            let ran = sandbox.run(&format!("hash --json --kernel {kernel} -j {threads} {}", names.join(" ")));
            if !ran.stderr.contains("lacks the instructions") {
                prop_assert_eq!(ran.answer().column("files", "sha256"), json!(contents.iter().map(sha256).collect::<Vec<_>>()));
            }
        }
    }
}

#[test]
fn reading_ahead_gives_the_same_digests() {
    let sandbox = Sandbox::new().with_faulty_disk().with("DISK_DELAY_MS", "5");
    let sums = sandbox.summed("m", &[("a", 7_000_001), ("b", 1 << 20), ("c", (1 << 20) + 65_536), ("d", 65_536)]);
    sandbox.json(&format!("verify {sums}")).is("passed");
}

#[test]
fn a_file_that_changes_shrinks_or_fails_gets_an_error() {
    let sandbox = Sandbox::new().with_faulty_disk();
    for change in ["echo more >> slow", "truncate -s 10 slow", "printf x | dd of=slow conv=notrunc"] {
        ["slow", "failing", "fine", "gate"].iter().for_each(|name| _ = sandbox.write(name, noise(300_000, 0)));
        let running = sandbox.spawn("hash slow failing fine");
        sandbox.await_hung_read();
        sandbox.shell(&format!("sleep 0.02; {change}; rm gate")).exits(0);
        let ran = running.wait().exits(1).says("slow: the file changed").says("failing: Input/output error");
        assert_eq!(ran.stdout, format!("{}  fine\n", sha256(noise(300_000, 0))));
    }
}

#[test]
fn a_fifo_or_a_forbidden_file_is_not_checked() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("fifo", 1), ("secret", 1), ("fine", 1)]);
    sandbox.shell("rm m/fifo; mkfifo m/fifo; chmod 0 m/secret; chmod 755 .; cp $S copy").exits(0);
    let mut command = sandbox.program("./copy");
    // Root may read anything. This user cannot write the state folder either, which must not matter.
    if rustix::process::geteuid().is_root() {
        command.uid(65534);
    }
    let answer = Ran::of(command.args(["verify", "--json", &sums]))
        .answer()
        .is("incomplete")
        .finds("not-checked", "FIFO")
        .finds("not-checked", "Permission denied");
    assert_eq!(answer.named("files", "fine")["status"], "passed");
}

#[test]
fn many_files_need_few_descriptors() {
    let (sandbox, names) = (Sandbox::new(), Vec::from_iter((0..700).map(|n| format!("f{n}"))));
    sandbox.summed("m", &names.iter().map(|name| (name.as_str(), 100)).collect::<Vec<_>>());
    sandbox.shell("ulimit -n 256; $S verify m/SHA256SUMS --jobs 300").exits(0).says("700 passed");
}
