//! A result belongs to the files that it read, and a known failure stays known.

use super::verdict::{corrupt, sound_model};
use crate::support::browser::Browser;
use crate::support::tensors::shard_name;
use crate::support::{Sandbox, read_json};

#[test]
fn a_pass_is_out_of_date_once_its_files_change() {
    let sandbox = Sandbox::new();
    sound_model(&sandbox, "m");
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").has_verdict("passed");
    corrupt(&sandbox, &format!("m/{}", shard_name(2, 3)));
    let notice = format!("Out of date: {} changed", shard_name(2, 3));
    browser.script("dispatchEvent(new Event('focus'))");
    browser.shows(&notice).has_verdict("no faults so far").screenshot("out-of-date");
    browser.reload().shows(&notice).has_verdict("no faults so far");
    browser.click("Check").has_verdict("failed").hides("Out of date");
}

#[test]
fn a_failure_is_out_of_date_once_its_missing_file_is_back() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("a.txt", 100), ("b.txt", 100)]);
    sandbox.shell("mv m/b.txt .").exits(0);
    let server = sandbox.serve(&sums);
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").shows("1 failed, 1 passed");
    sandbox.shell("mv b.txt m").exits(0);
    browser.reload().shows("Out of date: b.txt changed").click("Check").has_verdict("passed");
}

#[test]
fn a_shallower_check_does_not_erase_a_failure() {
    let sandbox = Sandbox::new();
    sound_model(&sandbox, "m");
    corrupt(&sandbox, &format!("m/{}", shard_name(2, 3)));
    sandbox.run("check m --depth headers").exits(0);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").has_verdict("failed").click("Options").click("Check headers only").click("Check");
    browser.shows("a deeper check has failed").has_verdict("failed").reload().has_verdict("failed");
    browser.click("Shardlens").shows("no faults in headers");
}

#[test]
fn a_cancelled_job_tells_the_fault_that_it_had_found() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("a.txt", 100), ("slow.txt", 100)]);
    corrupt(&sandbox, "m/a.txt");
    let sandbox = sandbox.with_faulty_disk();
    let server = sandbox.serve(&format!("{sums} --jobs 2"));
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").shows("1 of 2 files").double_click("Cancel").shows("job stopped");
    browser.has_verdict("failed").shows("digest-mismatch").reload().has_verdict("failed");
    sandbox.open_gate();
    browser.double_click("Resume").shows("1 failed, 1 passed").hides("job stopped");
}

#[test]
fn the_verdict_does_not_depend_on_the_tabs_that_were_visited() {
    let sandbox = Sandbox::with_demo();
    sandbox.shell("mv gguf/source m").exits(0);
    let mut config = read_json(sandbox.path("m/config.json"));
    config["num_hidden_layers"] = 5.into();
    sandbox.write("m/config.json", config.to_string());
    sandbox.run("manifest m -o m/SHA256SUMS").exits(0);
    sandbox.json("check m/SHA256SUMS").is("failed");
    let server = sandbox.serve("m/SHA256SUMS");
    let browser = Browser::open(server.url.as_str());
    browser.has_verdict("failed").click("Check").shows("values in full").has_verdict("failed");
    browser
        .click("Tensors")
        .has_verdict("failed")
        .click("Overview")
        .reload()
        .shows("values in full")
        .has_verdict("failed");
}
