//! One verdict on every page of a source, and work that outlives its tab.

use serde_json::json;

use super::{LINK, REPORT, demo, static_site};
use crate::support::Sandbox;
use crate::support::browser::Browser;
use crate::support::hub::Hub;
use crate::support::tensors::{floats, shard_name, weight};

/// Three shards with an index and a Shardlens manifest, whose path it returns.
pub fn sound_model(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.three_shards(folder);
    sandbox.run(&format!("manifest {folder} --output {folder}/shardlens-manifest.json")).exits(0);
    sandbox.path(&format!("{folder}/shardlens-manifest.json"))
}

/// Changes the last byte of a file, so that only its digest shows it.
pub fn corrupt(sandbox: &Sandbox, name: &str) {
    let mut bytes = sandbox.read(name);
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write(name, bytes);
}

#[test]
fn green_means_verified() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&sound_model(&sandbox, "m"));
    let browser = Browser::open(server.url.as_str());
    assert_eq!(browser.verdict("no faults so far"), "neutral");
    browser
        .shows("the manifest alone")
        .shows("headers only")
        .shows("Not verified")
        .hides("Passed")
        .screenshot("unverified");
    browser.click("Tensors").shows("layers.2.weight").shows("headers only").hides("Passed").hides("passed");
    browser.click("Overview").click("Options").click("Check headers only").click("Check").shows("content not hashed");
    assert_eq!(browser.verdict("no faults so far"), "neutral");

    browser.click("Check headers only").click("Check");
    assert_eq!(browser.verdict("passed"), "good");
    browser.shows("values in full").screenshot("verified");
    for tab in ["Tensors", "Structure", "Scan", "Compare", "Raw"] {
        browser.click(tab).has_verdict("passed");
    }
}

#[test]
fn a_failed_digest_shows_on_every_tab_and_on_the_page_of_its_shard() {
    let (sandbox, shard) = (Sandbox::new(), shard_name(2, 3));
    let server = sandbox.serve(&sound_model(&sandbox, "m"));
    corrupt(&sandbox, &format!("m/{shard}"));
    let browser = Browser::open(server.url.as_str());
    browser.click("Check").has_verdict("failed");
    let row = format!(
        "return [...document.querySelectorAll('.rows tr')].find(row => row.cells[0].innerText.includes('{shard}')).innerText"
    );
    assert!(browser.script(&row).as_str().unwrap().contains("its SHA-256 is"), "the failed row gives its reason");

    browser.click("Open the file").shows("This file").shows("layers.1.weight").has_verdict("failed").hides("Passed");
    assert!(browser.screenshot("shard").script(&row).as_str().unwrap().contains("failed"));
    browser.click("Tensors").shows("Bits per weight").has_verdict("failed");
    assert!(browser.script(&row).as_str().unwrap().contains("failed"));
    for tab in ["Structure", "Scan", "Compare", "Raw"] {
        browser.click(tab).has_verdict("failed");
    }
    browser.click("Scan").click("Scan all weights").shows("values in full").has_verdict("failed");
    browser.back().back().has_verdict("failed").reload().has_verdict("failed").shows("values in full");
}

#[test]
fn a_cancelled_job_is_no_pass_and_can_be_resumed() {
    let sandbox = Sandbox::new();
    let sums = sandbox.summed("m", &[("slow.txt", 100)]);
    let sandbox = sandbox.with_faulty_disk();
    let server = sandbox.serve(&sums);
    let browser = Browser::open(server.url.as_str());
    browser.click("Check");
    sandbox.await_hung_read();
    browser.click("Cancel").shows("job stopped").has_verdict("no faults so far").hides("Passed");
    sandbox.open_gate();
    browser.click("Resume").has_verdict("passed");
}

#[test]
fn a_verification_in_the_browser_outlives_its_tab_until_it_is_cancelled() {
    let sandbox = Sandbox::new();
    sandbox.summed("m", &[("a.txt", 100)]);
    let ((_host, page), files) = (static_site(&sandbox), Hub::serve(&sandbox.path("m")));
    let browser = Browser::open(&format!("{page}#source={}", files.file("SHA256SUMS")));
    browser.has_verdict("no faults so far");
    files.behave(|files| files.held = Some("a.txt"));
    browser.click("Check").shows("Check, ").click("Cancel").shows("was cancelled").has_verdict("no faults so far");
    browser.click("Check").shows("Check, ").click("Raw").shows("As written").shows("Check, ");
    files.behave(|files| files.held = None);
    browser.has_verdict("passed").hides("Check, ");
}

#[test]
fn going_back_in_compare_shows_the_comparison_of_that_step() {
    let sandbox = Sandbox::new();
    for (folder, seed) in [("all/a", 0), ("all/same", 0), ("all/other", 1)] {
        sandbox.model(folder, &[weight("w", &[8], seed)]);
    }
    let server = sandbox.serve("all/a --allow all");
    let browser = Browser::open(server.url.as_str());
    browser.click("Compare").type_in("input[name=other]", "other\n").shows("1 changed").has_verdict("differs");
    browser.shows("Comparison against a").shows(&sandbox.path("all/other")).hides("Failed").screenshot("differs");
    browser.replace_in("input[name=other]", "same\n").shows("1 identical").has_verdict("passed");
    browser.back().shows("1 changed").has_verdict("differs").hides("1 identical");
    browser.click("Structure").has_verdict("no faults so far").back();
    browser.back().hides("1 changed").hides("1 identical").has_verdict("no faults so far").hides("Passed");

    // With a rule for what may change, another change is a fault.
    browser.click("Options").type_in("input[name=only]", "head").replace_in("input[name=other]", "other\n");
    browser.shows("More than head changed").has_verdict("failed");
}

#[test]
fn a_nan_in_a_picture_is_a_warning_everywhere_until_a_scan_judges_it() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[floats("bad", &[2, 2], &[1.0, 2.0, f32::NAN, 3.0]), weight("good", &[2, 2], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("good").shows("Histogram").has_verdict("no faults so far").click("← Back");
    browser.click("bad").has_verdict("warnings so far").shows("the first at [1, 0]").screenshot("nan");
    browser.click("← Back").click("good").shows("Histogram").has_verdict("warnings so far");
    let link = browser.click("Share").value(LINK);
    browser.click("Scan").click("Scan all weights").has_verdict("failed").hides("A preview showed");
    // The link was made before the scan, which this tab still remembers.
    browser.go(&link).shows("sender's claim").has_verdict("warnings so far");
}

#[test]
fn a_double_click_starts_one_job_and_saves_one_report() {
    let (sandbox, _server, browser) = demo();
    browser.double_click("Check").shows("2 failed").click("Scan").double_click("Scan all weights").shows("By layer");
    browser.click("Share").hides("still running").double_click("Save on this server").shows("Saved until");
    browser.click("Save on this server").click("Strip absolute paths").shows("It lacks what has changed");
    browser.click("Shardlens").shows("Saved reports");
    assert_eq!(sandbox.json("jobs").column("jobs", "kind"), json!(["scan", "check"]));
    assert_eq!(sandbox.json("reports").column("reports", "status"), json!(["failed"]));
}

#[test]
fn findings_lead_to_their_file_and_picture_and_the_shards_are_on_the_first_screen() {
    let (_sandbox, _server, browser) = demo();
    let first_row =
        "return document.querySelector('[aria-label=Shards] tbody tr').getBoundingClientRect().bottom < innerHeight";
    assert_eq!(browser.shows(" bytes)").screenshot("report").script(first_row), true);
    assert_eq!(browser.click("Check").shows("2 failed").screenshot("report-failed").script(first_row), true);
    browser.click("Open the file").shows("This file").click("Scan").click("Scan all weights").shows("By layer");
    browser.screenshot("scan").click("See its picture").shows("Code usage").has_verdict("failed").screenshot("picture");
}

#[test]
fn a_folders_shards_are_on_the_first_screen_and_its_tensors_close_below() {
    let (sandbox, server, browser) = demo();
    browser.shows("Conversion report").go(&server.at(&format!("#source={}", sandbox.path("conversion/nvfp4"))));
    let bottom = |label: &str| {
        let first_row = format!("document.querySelector('[aria-label={label}] tbody tr')");
        browser.script(&format!("return {first_row}.getBoundingClientRect().bottom / innerHeight")).as_f64().unwrap()
    };
    browser.shows("Bits per weight").screenshot("folder");
    assert!(bottom("Files") < 1.0 && bottom("Tensors") < 1.5);
}

#[test]
fn a_job_from_the_history_opens_beside_its_source() {
    let sandbox = Sandbox::with_demo();
    let scan = sandbox.json("scan conversion/nvfp4").0["job"].take();
    let diff = sandbox.json("diff merge/base merge/merged").0["job"].take();
    sandbox.shell("rm -r merge/base").exits(0);
    let server = sandbox.serve(&format!("{REPORT} --allow conversion --allow merge"));
    let browser = Browser::open(server.url.as_str());
    browser.click("Shardlens").click(scan.as_str().unwrap()).shows("1 NaN among").shows("Folder");
    // Its base is gone, but the job's report is still there to read.
    browser
        .click("Shardlens")
        .click(diff.as_str().unwrap())
        .shows("Out of date")
        .click("Read it anyway")
        .shows("tensor-removed")
        .shows("By layer")
        .has_verdict("failed");
}
