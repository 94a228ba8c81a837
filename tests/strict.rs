//! `--strict`, under which warnings fail.

use serde_json::{Value, json};

use crate::sharing::unpack;
use crate::support::{Sandbox, fixture, read_json};

/// A right merge, in which the output's index states a wrong total. That is a warning.
fn merge_with_a_warning() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -r {}/* .; cp -r right clean", fixture("merges/llama_bf16"))).exits(0);
    let mut index = read_json(sandbox.path("right/model.safetensors.index.json"));
    index["metadata"]["total_size"] = json!(12345);
    sandbox.write("right/model.safetensors.index.json", index.to_string());
    sandbox
}

#[test]
fn a_warning_fails_every_strict_check_and_its_link() {
    let sandbox = merge_with_a_warning();
    for command in
        ["peek X", "verify X --depth headers", "scan X", "diff clean X", "check-merge base X --adapter adapter"]
    {
        sandbox.json(&format!("{} --strict", command.replace('X', "clean"))).is("passed");
        let command = command.replace('X', "right");
        sandbox.json(&command).is("passed").finds("total-mismatch", "").lacks("strict");
        let answer = sandbox.json(&format!("{command} --strict --link")).is("failed").finds("strict", "1 warning");
        assert_eq!(json!(unpack(&answer.0["link"]).status()), "failed", "{command}");
    }
}

#[test]
fn a_manifest_and_a_preview_may_be_judged_strictly_too() {
    let sandbox = Sandbox::with_demo();
    for (command, warning) in [
        ("show merge/merge-report.json", "resharded"),
        ("preview conversion/nvfp4 layers.1.ffn.experts.2.w1.weight", "non-finite"),
    ] {
        assert!(sandbox.json(command).is("passed").finds(warning, "").0["coverage"].is_object());
        let answer = sandbox.json(&format!("{command} --strict --link")).is("failed").finds("strict", "warning");
        assert_eq!(json!(unpack(&answer.0["link"]).status()), "failed", "{command}");
        sandbox.run(&format!("{command} --strict")).exits(1).says("Covered: ");
    }
}

#[test]
fn what_was_not_checked_stays_incomplete() {
    // These files have no digests.
    merge_with_a_warning().json("verify clean --strict").is("incomplete").lacks("strict");
}

#[test]
fn a_job_remembers_that_it_is_strict() {
    let sandbox = merge_with_a_warning();
    sandbox.json("scan right").is("passed");
    let id = sandbox.latest_job();
    sandbox.json(&format!("scan --resume {id} --strict")).is("failed");
    sandbox.json(&format!("scan --resume {id}")).is("failed");
    let listed = sandbox.json("jobs").0["jobs"][0].take();
    assert_eq!([&listed["strict"], &listed["status"]], [&json!(true), &json!("failed")]);
    assert_eq!(json!(unpack(&sandbox.json(&format!("share {id}")).0["link"]).status()), "failed");
}

#[test]
fn the_server_takes_strict_jobs() {
    let sandbox = merge_with_a_warning();
    let server = sandbox.serve("right");
    let mut request = json!({ "kind": "scan", "source": sandbox.path("right") });
    server.report(request.clone()).is("passed");
    request["strict"] = json!(true);
    let id = server.submit(request);
    assert_eq!(server.await_state(&id, "finished")["report"]["status"], "failed");
    server.json("POST", &format!("jobs/{id}/resume"), Value::Null);
    let job = server.await_state(&id, "finished");
    assert_eq!([&job["strict"], &job["status"]], [&json!(true), &json!("failed")]);
}
