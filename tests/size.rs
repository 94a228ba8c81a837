//! Large inputs: what is refused, folded, compressed and pruned. The benchmarks have the figures.

use std::io::Read;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::tensors::weight;

#[test]
fn a_document_of_small_values_is_refused_and_the_server_lives() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("m/log.json", format!("[{}0]", "0,".repeat(3_000_000)));
    sandbox.json("show m/log.json").is("incomplete").finds("unusable-input", "many small values");
    let server = sandbox.serve("m");
    let job = server.submit(json!({ "kind": "verify", "source": path }));
    assert!(server.await_state(&job, "stopped")["reason"].as_str().unwrap().contains("many small values"));
}

#[test]
fn many_files_that_passed_take_one_row() {
    let sandbox = Sandbox::new();
    let names: Vec<String> = (0..300).map(|n| format!("part-{n}")).collect();
    let sums = sandbox.summed("m", &names.iter().map(|name| (&**name, 9)).collect::<Vec<_>>());
    sandbox.write("m/part-250", "different");
    let folded = sandbox.run(&format!("verify {sums}")).exits(1).says("and 298 more").says("part-250");
    assert!(folded.stdout.lines().count() < 15);
    assert!(sandbox.run(&format!("verify {sums} --all")).stdout.lines().count() > 300);
}

#[test]
fn a_large_job_is_stored_compressed_and_can_be_served_reused_and_pruned() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &(0..8000).map(|n| weight(&format!("layers.{n}.bias"), &[4], n)).collect::<Vec<_>>());
    let first = sandbox.json("scan m --save");
    let id = first.0["job"].as_str().unwrap();
    sandbox.shell(&format!("ls state/jobs/{id}")).says("report.json.gz");
    assert_eq!(
        sandbox.serve("m").json("GET", &format!("jobs/{id}"), Value::Null)["report"]["tensors"],
        first.0["tensors"]
    );
    assert_eq!(sandbox.json("scan m --reuse").finds("reused", "8,000").0["tensors"], first.0["tensors"]);

    assert_eq!(sandbox.json("jobs --prune 1").list("jobs").len(), 2);
    let pruned = sandbox.json("jobs --prune");
    assert_eq!((pruned.list("pruned").len(), pruned.list("jobs").len()), (2, 0));
    assert_eq!(sandbox.json("reports").list("reports").len(), 1);
}

#[test]
fn a_running_job_is_not_pruned() {
    let sandbox = Sandbox::new().with_faulty_disk();
    let running = sandbox.spawn(&format!("verify {}", sandbox.summed("m", &[("slow", 1000)])));
    sandbox.await_hung_read();
    assert_eq!(sandbox.json("jobs --prune").list("jobs").len(), 1);
    sandbox.open_gate();
    running.wait().exits(0);
}

#[test]
fn an_idle_connection_is_closed() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve("--idle-timeout 1");
    let mut idle = TcpStream::connect(("127.0.0.1", server.url.port().unwrap())).unwrap();
    idle.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    assert!(idle.read_to_end(&mut Vec::new()).is_ok());
    assert_eq!(server.get("session").0, 200);
}
