//! What an output may replace, and what `jobs --prune` may delete.

use std::path::Path;

use serde_json::json;

use crate::support::Sandbox;
use crate::support::tensors::weight;

/// With a model in `m`, and its receipt in `r.json`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[4, 4], 0)]);
    sandbox.write("m/config.json", "{}");
    sandbox.write("m/README.md", "a model card");
    sandbox.run("manifest m --tensors -o r.json").exits(0);
    sandbox
}

/// The last word of `command` names the file that must survive it.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: &str, why: &str) {
    let name = command.rsplit(' ').next().unwrap();
    let before = sandbox.read(name);
    sandbox.run(command).exits(2).says(&format!("{name} is not written")).says(why);
    assert!(sandbox.read(name) == before, "{command}");
}

#[test]
fn no_output_replaces_an_input_by_any_name() {
    let sandbox = sandbox();
    sandbox.shell("ln m/config.json hard.json && ln -s m/config.json soft.json && ln -s m n").exits(0);
    let commands = [
        "scan m --html",
        "scan r.json --root m --markdown",
        "peek m/model.safetensors --table",
        "diff typo m --bundle",
        "fingerprint n --bundle",
        "check-merge typo typo --adapter m --html",
        "preview m w --png",
        "preview m w --npy",
        "extract m w -o",
        "manifest m -o",
    ];
    for command in commands {
        for name in ["m/config.json", "n/../m/config.json", "hard.json", "soft.json"] {
            assert_refused(&sandbox, &format!("{command} {name}"), "this command");
        }
    }
    assert_refused(&sandbox, "scan m --markdown m/README.md", "a file of this command's source");
    assert_refused(&sandbox, "verify r.json --root m --table r.json", "an input");
    assert_refused(&sandbox, "diff r.json typo --bundle r.json", "an input");
    sandbox.shell("$S show - --bundle r.json < r.json").exits(2).says("an input");
    assert_eq!(sandbox.json("jobs").list("jobs").len(), 1, "only the receipt's job has run");
}

#[test]
fn the_inputs_of_a_list_a_job_and_a_bundle_are_kept() {
    let sandbox = sandbox();
    sandbox.write("far/notes.txt", "notes");
    sandbox.write("list/m.json", json!([{ "path": sandbox.path("far/notes.txt"), "size": 5 }]).to_string());
    assert_refused(&sandbox, "verify list/m.json --html far/notes.txt", "lists it");
    sandbox.run("scan m --bundle b.json").exits(0);
    let job = sandbox.latest_job();
    assert_refused(&sandbox, &format!("share {job} --markdown m/README.md"), "source");
    assert_refused(&sandbox, &format!("scan --resume {job} --markdown m/README.md"), "source");
    assert_refused(&sandbox, "share b.json --bundle b.json", "an input");
}

#[test]
fn no_output_replaces_other_weights_or_a_foreign_page() {
    let sandbox = sandbox();
    sandbox.write("blob", sandbox.read("m/model.safetensors"));
    sandbox.write("pointer.gguf", "a text");
    sandbox.write("model.data", [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    sandbox.write("theirs.npy", b"\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n");
    for name in ["blob", "pointer.gguf", "model.data", "theirs.npy"] {
        assert_refused(&sandbox, &format!("scan typo --html {name}"), "weights");
        assert_refused(&sandbox, &format!("extract m w -o {name}"), "weights");
    }
    sandbox.write("home.html", "<!doctype html><p>Mine");
    assert_refused(&sandbox, "scan m --html home.html", "a page that Shardlens did not write");
}

#[test]
fn a_refused_command_leaves_no_earlier_pass_in_its_other_outputs() {
    let sandbox = sandbox();
    sandbox.run("scan m --markdown s.md").exits(0);
    sandbox.run("scan m --markdown s.md --html m/model.safetensors").exits(2);
    sandbox.shell("cat s.md").says("Shardlens: incomplete");
}

#[test]
fn two_outputs_never_share_a_file() {
    let sandbox = sandbox();
    sandbox.link("link", "out");
    for command in
        ["scan m --html out --markdown ./out", "preview m w --png link --npy out", "manifest m -o out --html out"]
    {
        sandbox.run(command).exits(2).says("two outputs");
    }
    assert!(!Path::new(&sandbox.path("out")).exists());
}

#[test]
fn earlier_outputs_are_replaced_inside_the_source_too() {
    let sandbox = sandbox();
    let shared = "--html m/r.html --markdown m/r.md --bundle m/r.json";
    for table in ["csv", "json", "md"] {
        for command in
            ["scan m", "peek m", "verify r.json --root m", "diff m m", "preview m w", "scan m/typo", "scan m"]
        {
            let ran = sandbox.run(&format!("{command} {shared} --table m/t.{table}"));
            assert!(!ran.stderr.contains("is not written"), "{command}: {}", ran.stderr);
        }
    }
    for _ in 0..2 {
        sandbox.run("preview m w --png m/w.png --npy m/first.npy").exits(0);
        sandbox.run("extract m w -o m/second.npy").exits(0);
        sandbox.run("manifest m -o m/SHA256SUMS --markdown m/r.md").exits(0);
    }
    assert_refused(&sandbox, "verify m --html m/r.html", "lists it");
}

#[test]
fn an_earlier_array_is_kept_while_it_is_read_and_so_is_a_recipe() {
    let sandbox = sandbox();
    sandbox.write("arrays/notes.md", "");
    sandbox.run("extract m w -o arrays/a.npy").exits(0);
    for command in ["extract arrays a --rows 0:1 -o", "preview arrays a --rows 0:1 --npy"] {
        assert_refused(&sandbox, &format!("{command} arrays/a.npy"), "an input");
    }
    sandbox.write("m/recipe.yaml", "GPTQModifier: {}");
    assert_refused(&sandbox, "scan m/model.safetensors --markdown m/recipe.yaml", "source");
}

#[test]
fn a_summary_beside_its_receipt_is_not_listed() {
    let sandbox = sandbox();
    for seed in 0..2 {
        sandbox.model("m", &[weight("w", &[4, 4], seed)]);
        sandbox.run("manifest m --tensors -o m/shardlens-manifest.json --markdown m/PROOF.md").exits(0);
        sandbox.run("verify m/shardlens-manifest.json").exits(0);
    }
    assert_refused(&sandbox, "verify m --bundle m/shardlens-manifest.json", "source");
}

#[test]
fn pipes_empty_files_and_unrelated_text_take_an_output() {
    let sandbox = sandbox();
    sandbox.run("scan m --markdown /dev/stdout --html /dev/null --bundle /dev/null").exits(0).says("### Shardlens");
    sandbox
        .shell("echo before > log; $S scan m --markdown /dev/stdout >> log; cat log")
        .says("before\n### Shardlens")
        .says("PASSED");
    for (name, content) in [("m/summary", ""), ("old.md", "old text")] {
        sandbox.write(name, content);
        sandbox.run(&format!("scan m --markdown {name}")).exits(0);
        assert!(sandbox.read(name).starts_with(b"### Shardlens"));
    }
}

#[test]
fn the_demo_replaces_only_its_own_files() {
    let sandbox = Sandbox::new();
    sandbox.shell("$S demo --no-serve --dir a && mv a b && $S demo --no-serve --dir b").exits(0);
    for name in ["b/gguf/model-Q8_0.gguf", "c/merge/merge-report.json"] {
        sandbox.write(name, "mine");
        sandbox.run(&format!("demo --no-serve --dir {}", &name[..1])).exits(2).says(name);
        assert_eq!(sandbox.read(name), b"mine");
    }
    assert!(!Path::new(&sandbox.path("c/cache")).exists());
}

#[test]
#[cfg(feature = "viewer")]
fn a_site_replaces_only_an_earlier_site() {
    let sandbox = Sandbox::new();
    for name in ["a/index.html", "b/style.css"] {
        sandbox.write(name, "mine");
        sandbox.run(&format!("site {}", &name[..1])).exits(2).says(name);
        assert_eq!(sandbox.read(name), b"mine");
    }
    sandbox.shell("$S site c && echo older > c/boot.js && $S site c").exits(0);
    assert_ne!(sandbox.read("c/boot.js"), b"older\n");
}

#[test]
fn pruning_deletes_only_jobs() {
    let sandbox = sandbox();
    let job = sandbox.latest_job();
    let kept = ["state/jobs/2026-01-14/job.json", "state/jobs/cafe", "state/jobs/20260114-093005-4127be01c/a.txt"];
    kept.iter().for_each(|name| _ = sandbox.write(name, "mine"));
    sandbox.shell(&format!("cp -r state/jobs/{job} copy && ln -s ../../m state/jobs/{job}/link")).exits(0);
    sandbox.link("state/jobs/20260114-093005-000000000", "../../copy");
    assert_eq!(sandbox.json("jobs --prune").0["pruned"], json!([job]));
    for name in kept.into_iter().chain(["state/jobs/20260114-093005-000000000/job.json", "m/config.json"]) {
        assert!(Path::new(&sandbox.path(name)).exists(), "{name}");
    }
}
