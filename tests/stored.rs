//! State folders as earlier releases wrote them. The samples never change.

use serde_json::{Value, json};

use crate::sharing::{holds, unpack};
use crate::support::server::Server;
use crate::support::{Sandbox, fixture, read_json};

/// The examples of `shardlens demo`, with the jobs that ran on them in the sample `state`.
fn with_state(state: &str) -> Sandbox {
    let sandbox = Sandbox::with_demo();
    sandbox.shell(&format!("cp -r {} state", fixture(&format!("stored/{state}")))).exits(0);
    sandbox.shell("sed -i \"s|/srv/models|$PWD|g\" state/jobs/*/job.json").exits(0);
    sandbox
}

fn stored(sandbox: &Sandbox, path: &str) -> Value {
    read_json(sandbox.path(&format!("state/{path}.json")))["content"].take()
}

fn assert_jobs_open_whole(sandbox: &Sandbox, server: &Server) {
    for id in sandbox.json("jobs").list("jobs").iter().map(|job| job["id"].as_str().unwrap()) {
        let report = stored(sandbox, &format!("jobs/{id}/report"));
        assert!(report["coverage"].is_object());
        let served = server.json("GET", &format!("jobs/{id}"), Value::Null);
        assert!(holds(&served["report"], &report), "{id}");
        let mut task = stored(sandbox, &format!("jobs/{id}/job"))["request"].take();
        task.as_object_mut().unwrap().retain(|field, _| field != "reuse" && field != "slurm");
        assert_eq!(served["task"], task);
        assert!(holds(&json!(unpack(&sandbox.json(&format!("share {id}")).0["link"]))["report"], &report), "{id}");
    }
}

#[test]
fn conversions_fingerprints_and_pairing_options_of_format_version_2_open_whole() {
    let sandbox = with_state("v2/more-state");
    let jobs = sandbox.json("jobs");
    assert_eq!(jobs.column("jobs", "kind"), json!(["diff", "fingerprint", "check-conversion"]));
    assert_eq!(jobs.column("jobs", "strict"), json!([true, false, false]));
    assert_jobs_open_whole(&sandbox, &sandbox.serve("."));
}

#[test]
fn what_format_version_2_stored_opens_whole() {
    let sandbox = with_state("v2/state");
    let server = sandbox.serve(".");
    let jobs = sandbox.json("jobs");
    assert_eq!(jobs.column("jobs", "kind"), json!(["verify", "check-merge", "diff", "scan", "verify"]));
    assert_eq!(jobs.column("jobs", "strict"), json!([true, false, false, false, false]));
    assert_jobs_open_whole(&sandbox, &server);

    let reports = sandbox.json("reports");
    assert_eq!(reports.list("reports").len(), 8);
    for id in reports.list("reports").iter().map(|saved| saved["id"].as_str().unwrap()) {
        let served = server.json("GET", &format!("saved/{id}"), Value::Null);
        assert!(holds(&served, &stored(&sandbox, &format!("reports/{id}"))), "{id}");
    }
}

#[test]
fn checks_of_format_version_3_open_whole() {
    let sandbox = with_state("v3/state");
    assert_eq!(sandbox.json("jobs").column("jobs", "kind"), json!(["check"]));
    assert_jobs_open_whole(&sandbox, &sandbox.serve("."));
}

#[test]
fn every_kind_of_job_of_format_version_3_opens_whole() {
    let sandbox = with_state("v3/every-kind");
    let kinds = ["check", "fingerprint", "check-conversion", "check-merge", "diff", "scan", "verify"];
    assert_eq!(sandbox.json("jobs").column("jobs", "kind"), json!(kinds));
    assert_jobs_open_whole(&sandbox, &sandbox.serve("."));
}

#[test]
fn jobs_of_every_format_version_resume_to_their_verdict() {
    for state in ["v1/state", "v2/state", "v2/more-state", "v3/state", "v3/every-kind"] {
        let sandbox = with_state(state);
        for job in sandbox.json("jobs").list("jobs") {
            let [kind, id, status] = ["kind", "id", "status"].map(|field| job[field].as_str().unwrap());
            let answer = sandbox.json(&format!("{kind} --resume {id}")).is(status).lacks("reused");
            assert!(answer.0["coverage"].is_object());
        }
    }
}

#[test]
fn state_of_a_later_format_version_is_refused() {
    let sandbox = with_state("v2/state");
    let id = sandbox.latest_job();
    sandbox.shell(&format!("sed -i 's/^{{\"format\":2/{{\"format\":4/' state/jobs/{id}/report.json")).exits(0);
    sandbox.run(&format!("share {id}")).exits(2).says("format version 4, which needs a newer Shardlens");
}
