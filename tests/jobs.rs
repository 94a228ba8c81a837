//! Jobs: resuming, reusing, cancelling and queueing.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Sandbox, eventually, read_json, sha256};

/// A folder in which hashing hangs at the last file, and the name of its list.
fn stuck() -> (Sandbox, String) {
    let sandbox = Sandbox::new().with_faulty_disk();
    let sums = sandbox.summed("m", &[("a", 3000), ("b", 2000), ("slow", 1000)]);
    (sandbox, sums)
}

#[test]
fn a_killed_job_resumes_with_only_the_rest() {
    for signal in [Signal::KILL, Signal::INT] {
        let (sandbox, sums) = stuck();
        let running = sandbox.spawn(&format!("verify {sums} -j 1 --kernel single"));
        eventually("two files", || (sandbox.json("jobs").0["jobs"][0]["progress"]["done"] == 2).then_some(()));
        let id = sandbox.latest_job();
        sandbox.json(&format!("verify --resume {id}")).finds("unusable-input", "still running");
        running.signal(signal);
        assert_eq!(running.wait().stderr.contains(&format!("--resume {id}")), signal == Signal::INT);
        sandbox.open_gate();
        let resumed = sandbox
            .json(&format!("verify --resume {}", if signal == Signal::INT { &id } else { &sums }))
            .is("passed")
            .finds("reused", "2 files");
        assert_eq!(resumed.0["bytes_hashed"], 1000);
    }
}

#[test]
fn digests_are_reused_only_on_request_and_only_for_untouched_files() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("a", 10), ("b", 20)]);
    for _ in 0..2 {
        assert_eq!(sandbox.json(&format!("verify {sums}")).is("passed").lacks("reused").0["bytes_hashed"], 30);
    }
    sandbox.shell("cp -p m/b before; sleep 0.02; printf x | dd of=m/b conv=notrunc; touch -r before m/b").exits(0);
    assert_eq!(
        sandbox.json(&format!("verify {sums} --reuse")).finds("digest-mismatch", "b").column("files", "reused"),
        json!([true, null])
    );
}

#[test]
fn results_that_another_build_recorded_are_never_served() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("a", 10)]);
    sandbox.json(&format!("verify {sums}")).is("passed");
    let id = sandbox.latest_job();
    let path = sandbox.shell(&format!("ls state/jobs/{id}/results/*")).stdout.trim().to_owned();

    // A build that hashed wrongly would have recorded this, and it is believed under our own key.
    let digest = sha256(sandbox.read("m/a"));
    let mut wrong: Value =
        serde_json::from_str(&read_json(sandbox.path(&path)).to_string().replace(&digest, &sha256("other"))).unwrap();
    sandbox.write(&path, wrong.to_string());
    sandbox.json(&format!("verify --resume {id}")).is("failed").finds("reused", "1 file");

    // The first release's key was a digest of the work alone.
    let work = json!({ "at": sandbox.path("m/a"), "size": 10, "algorithms": ["sha256"] });
    wrong["content"][0]["key"] = json!(sha256(work.to_string())[..32]);
    sandbox.write(&path, wrong.to_string());
    sandbox.json(&format!("verify {sums} --reuse")).is("passed").lacks("reused");
    sandbox.json(&format!("verify --resume {id}")).is("passed").lacks("reused");
}

#[test]
fn a_job_is_resumed_only_as_what_it_was() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("verify {} --depth headers", sandbox.summed("m", &[("a", 10)]))).exits(0);
    let resume = |command| sandbox.json(&format!("{command} --resume {}", sandbox.latest_job()));
    resume("verify").is("passed");
    resume("scan").is("incomplete").finds("unusable-input", "is a verify");
    for more in ["verify --depth hash", "verify --root elsewhere"] {
        resume(more).is("incomplete").finds("unusable-input", "give only its id");
    }
}

#[test]
fn a_stopped_command_leaves_no_draft_of_its_output() {
    let (sandbox, _) = stuck();
    let running = sandbox.spawn("manifest m -o m/list.json");
    sandbox.await_hung_read();
    drop(running);
    assert_eq!(sandbox.shell("ls -A m | wc -l").stdout, "4\n");
}

#[test]
fn cancel_works_through_a_hung_read() {
    let (sandbox, sums) = stuck();
    let running = sandbox.spawn(&format!("verify {sums}"));
    sandbox.await_hung_read();
    sandbox.run(&format!("cancel {}", sandbox.latest_job())).exits(0);
    running.wait().exits(2).says("cancelled");
}

#[test]
fn checks_go_on_when_the_state_cannot_be_written() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("a", 10)]);
    // With no room in any file, every write fails as on a full disk.
    sandbox.shell(&format!("trap '' XFSZ; ulimit -f 0; $S verify {sums}")).exits(0).says("cannot be resumed");
    let sandbox = sandbox.with("SHARDLENS_STATE_DIR", "/proc/nowhere");
    sandbox.run(&format!("verify {sums}")).exits(0).says("cannot be resumed");
    sandbox.serve("m").report(json!({ "kind": "verify", "source": sums })).is("passed");
}

#[test]
fn two_servers_share_jobs_and_the_queue_is_bounded() {
    let (sandbox, sums) = stuck();
    let (first, second, request) =
        (sandbox.serve("m"), sandbox.serve("m"), json!({ "kind": "verify", "source": sums }));
    let mut ids = vec![first.submit(request.clone())];
    sandbox.await_hung_read();
    ids.extend((1..16).map(|_| first.submit(request.clone())));
    assert_eq!(first.call("POST", "jobs", &request).0, 429);
    second.await_state(&ids[0], "running");
    second.json("POST", &format!("jobs/{}/cancel", ids[0]), Value::Null);
    assert_eq!(first.await_state(&ids[0], "stopped")["reason"], "cancelled");

    first.process.signal(Signal::TERM);
    first.process.wait().exits(0);
    assert_eq!(second.await_state(&ids[1], "stopped")["reason"], "interrupted");
    sandbox.open_gate();
    second.json("POST", &format!("jobs/{}/resume", ids[0]), Value::Null);
    assert_eq!(second.await_state(&ids[0], "finished")["status"], "passed");
    assert_eq!(second.json("GET", "jobs", Value::Null).as_array().unwrap().len(), 16);
    assert_eq!(sandbox.serve("").get("jobs").1, "[]");
}
