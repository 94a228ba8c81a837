//! PyTorch files through the binary. Their readers are tested in `shared`.

use crate::support::hub::Hub;
use crate::support::tensors::{as_floats, load, npy_values};
use crate::support::{Sandbox, fixture};

#[test]
fn every_command_reads_strided_views() {
    let (sandbox, views, reference) =
        (Sandbox::new(), fixture("pytorch/views.pt"), fixture("pytorch/views.safetensors"));
    for command in [format!("scan {views}"), format!("verify {views}"), format!("diff {reference} {views}")] {
        sandbox.json(&command).is("passed");
    }
    sandbox.json(&format!("preview {views} permuted --npy permuted.npy")).is("passed");
    let expected = load(&reference).into_iter().find(|tensor| tensor.name == "permuted").unwrap();
    assert_eq!(npy_values(&sandbox.read("permuted.npy")), as_floats(&expected.data));
}

#[test]
fn unusual_imports_fail_a_strict_check() {
    let (sandbox, calls) = (Sandbox::new(), fixture("pytorch/calls.pt"));
    sandbox.json(&format!("scan {calls}")).is("passed").finds("pickle-imports", "__builtin__.print");
    sandbox.json(&format!("scan {calls} --strict")).is("failed");
}

#[test]
fn a_remote_peek_takes_a_few_ranges_and_a_distributed_checkpoint_scans() {
    let hub = Hub::serve(&fixture("pytorch"));
    let sandbox = Sandbox::new().with("HF_ENDPOINT", &hub.url);
    let peek = sandbox.json(&format!("peek {}", hub.file("step_035000.pt"))).is("passed").0;
    let cost = |field: &str| peek["cost"][field].as_u64().unwrap();
    assert_eq!(peek["tensor_count"], 33);
    assert!(cost("requests") <= 10 && cost("bytes") < cost("of_bytes") / 2, "{}", peek["cost"]);
    assert_eq!(sandbox.json(&format!("scan {}", fixture("pytorch/dcp"))).is("passed").0["values"], 45_760);
}
