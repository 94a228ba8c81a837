//! Files that change while a job runs, after it has read them. None of them may pass.

use serde_json::json;

use crate::support::tensors::{file, weight};
use crate::support::{Answer, Ran, Sandbox, eventually, fixture};

const CHANGED: &str = "changed during the job";

/// Starts `command`, waits until it hangs at the faulty disk with `done` pieces finished, runs the
/// shell line `change`, and lets the command go on.
fn change_during(sandbox: &Sandbox, command: &str, done: Option<usize>, change: &str) -> Ran {
    sandbox.shell("touch gate; rm -f gate.reached").exits(0);
    let running = sandbox.spawn(command);
    sandbox.await_hung_read();
    if let Some(done) = done {
        eventually("the rest", || (sandbox.json("jobs").0["jobs"][0]["progress"]["done"] == done).then_some(()));
    }
    // File times advance in ticks of a few milliseconds.
    sandbox.shell(&format!("sleep 0.02; {change}")).exits(0);
    sandbox.open_gate();
    running.wait()
}

/// Verifies a list of `a` and `slow`, and changes something once only `slow` is left to hash.
fn verify_with(change: &str) -> (Sandbox, Answer) {
    let sandbox = Sandbox::new().with_faulty_disk();
    let sums = sandbox.summed("m", &[("a", 3000), ("slow", 1000)]);
    let answer = change_during(&sandbox, &format!("verify {sums} -j 1 --kernel single --json"), Some(1), change);
    (sandbox, answer.answer())
}

/// Returns the path of their index.
fn write_two_shards(sandbox: &Sandbox) -> String {
    sandbox.write("m/a.safetensors", file(&[weight("a", &[4, 4], 1)]));
    sandbox.write("m/stalled.safetensors", file(&[weight("b", &[4, 4], 2)]));
    let index = json!({ "weight_map": { "a": "a.safetensors", "b": "stalled.safetensors" } });
    sandbox.write("m/model.safetensors.index.json", index.to_string())
}

#[test]
fn a_file_that_is_rewritten_after_it_was_hashed_is_not_checked() {
    for (change, cause) in [
        ("cp -p m/a before; printf x | dd of=m/a conv=notrunc; touch -r before m/a", CHANGED),
        ("head -c 3000 /dev/zero > new; mv new m/a", CHANGED),
        ("rm m/a", "removed during the job"),
    ] {
        let (sandbox, answer) = verify_with(change);
        let answer = answer.is("incomplete").finds("not-checked", cause);
        assert_eq!(answer.column("files", "status"), json!(["not-checked", "passed"]));
        let resumed = sandbox.json(&format!("verify --resume {}", sandbox.latest_job()));
        assert_eq!(resumed.column("files", "status"), json!(["failed", "passed"]));
    }
}

#[test]
fn weights_that_are_added_during_a_job_leave_it_incomplete() {
    for (added, status) in [("late.safetensors", "incomplete"), ("train.log", "passed")] {
        let sandbox = Sandbox::new().with_faulty_disk().with("DISK_FREE_OPENS", "1");
        write_two_shards(&sandbox);
        change_during(&sandbox, "scan m --json", None, &format!("cp m/a.safetensors m/{added}")).answer().is(status);
    }
}

#[test]
fn a_manifest_that_is_rewritten_leaves_the_verification_incomplete() {
    verify_with("echo >> m/SHA256SUMS").1.is("incomplete").finds("not-checked", "SHA256SUMS: it changed");
}

#[test]
fn a_file_that_the_job_never_read_may_change() {
    verify_with("echo more >> m/notes.txt").1.is("passed");
}

#[test]
fn a_file_without_a_digest_is_watched_at_both_depths() {
    for depth in ["headers", "hash"] {
        let sandbox = Sandbox::new().with_faulty_disk().with("DISK_FREE_OPENS", "0");
        let index = write_two_shards(&sandbox);
        let command = format!("verify {index} --depth {depth} --json");
        let answer = change_during(&sandbox, &command, Some(1), "truncate -s -8 m/a.safetensors").answer();
        let answer = answer.is("incomplete").finds("not-checked", "a.safetensors: it changed");
        let file = answer.named("files", "a.safetensors");
        assert!(file["status"] == "not-checked" && file["reason"].as_str().unwrap().contains(CHANGED), "{file}");
    }
}

#[test]
fn checks_of_values_watch_their_shards_configs_and_adapters() {
    // The first open of the stalled file reads its header, and the second its values.
    let sandbox = Sandbox::new().with_faulty_disk().with("DISK_FREE_OPENS", "1");
    let case = fixture("merges/llama_bf16");
    sandbox
        .shell(&format!("cp -r {case}/* .; cp -r base copy; mv base/model.safetensors base/stalled.safetensors"))
        .exits(0);
    write_two_shards(&sandbox);
    let merge = "check-merge base right --adapter adapter";
    for (command, changed) in [
        ("scan m", "m/a.safetensors"),
        ("scan m", "m/model.safetensors.index.json"),
        ("diff base copy", "copy/model.safetensors"),
        (merge, "right/model.safetensors.index.json"),
        (merge, "adapter/adapter_config.json"),
    ] {
        let command = format!("{command} --json");
        change_during(&sandbox, &command, None, "true").answer().is("passed");
        let answer = change_during(&sandbox, &command, None, &format!("touch {changed}")).answer();
        answer.is("incomplete").finds("not-checked", &format!("{changed}: it changed"));
    }
}

#[test]
fn no_manifest_is_written_for_a_folder_that_changed_meanwhile() {
    for (change, cause) in [("echo more >> m/a", "changed after it was hashed"), ("touch m/new", "came or went")] {
        let sandbox = Sandbox::new().with_faulty_disk();
        // One thread hashes the larger file first.
        sandbox.write("m/a", [1; 3000]);
        sandbox.write("m/slow", [2; 1000]);
        change_during(&sandbox, "manifest m -j 1 --kernel single -o list.json", None, change).exits(2).says(cause);
        assert!(!std::fs::exists(sandbox.path("list.json")).unwrap());
    }
}
