//! Paths, mappings and options as people give them, and what bad input leaves of the page.

use super::verdict::sound_model;
use super::{REPORT, demo};
use crate::support::Sandbox;
use crate::support::browser::Browser;

#[test]
fn a_folder_is_picked_through_breadcrumbs() {
    let sandbox = Sandbox::new();
    sound_model(&sandbox, "all/runs/m");
    sandbox.shell("mkdir all/empty && mv all/runs/m/shardlens-manifest.json all/m.json").exits(0);
    let server = sandbox.serve("all/m.json");
    let browser = Browser::open(server.url.as_str());
    browser.click("Options").click("Browse…").click("empty/").shows("This folder is empty").click(&sandbox.path("all"));
    browser
        .click("runs/")
        .click("m/")
        .shows("model.safetensors.index.json")
        .screenshot("picker")
        .tab_to("Choose this folder");
    assert_eq!(browser.value("input[name=root]"), sandbox.path("all/runs/m"));
    browser.click("Check").has_verdict("passed");
    browser
        .click("Shardlens")
        .click("runs/")
        .click("m/")
        .screenshot("start")
        .click("runs")
        .click("Open this folder")
        .shows("Folder");
}

#[test]
fn a_served_relative_path_is_not_taken_for_a_repository() {
    let (sandbox, _server, browser) = demo();
    browser.click("Shardlens").type_in("textarea", "merge/base\n").shows("Folder").shows(&sandbox.path("merge/base"));
    browser.click("Compare").type_in("input[name=other]", "merge/merged\n").shows("tensor-removed");
    browser.click("Shardlens").type_in("textarea", "some/repo\n").shows("hf://some/repo");
}

#[test]
fn a_mapping_says_whether_it_matched_and_advice_names_the_pages_fields() {
    let sandbox = Sandbox::with_demo();
    sandbox.shell("mv cache/inputs cache/moved").exits(0);
    let server = sandbox.serve("cache/cache_manifest.json");
    let browser = Browser::open(server.url.as_str());
    // The headers give this verdict too, and the form takes nothing while a check runs.
    browser.click("Check").shows("values in full");
    browser.has_verdict("incomplete").shows("point to it with “Moved paths”").hides("--map");
    let (old, new) = (sandbox.path("cache/inputs"), sandbox.path("cache/moved"));
    browser.click("Options").type_in("input[name=map]", &format!("/elsewhere = {new} ; {old} = {new}\n"));
    browser.has_verdict("passed").shows("matches 1 listed path").shows("matches no listed path").screenshot("mappings");
}

#[test]
fn the_fields_of_slurm_show_once_it_is_chosen() {
    let sandbox = Sandbox::with_demo();
    // It only has to be there: this test submits nothing.
    sandbox.shell("mkdir bin && ln -s /bin/false bin/sbatch").exits(0);
    let path = sandbox.path("bin");
    let sandbox = sandbox.with("PATH", &path);
    let server = sandbox.serve(REPORT);
    let browser = Browser::open(server.url.as_str());
    browser
        .click("Options")
        .shows("Slurm job array")
        .hides("Partition")
        .click("Run as a Slurm job array")
        .shows("Partition");
    browser.type_in("input[name=tasks]", "many\n").shows("Tasks: \"many\" is not a whole number");
}

#[test]
fn the_compare_tab_of_a_merge_report_compares_its_base_and_output() {
    let (sandbox, _server, browser) = demo();
    browser.click("merge-report.json").screenshot("merge").click("Compare");
    browser.shows(&format!("The base is {}", sandbox.path("merge/base"))).shows("tensor-removed");
    assert_eq!(browser.value("input[name=other]"), sandbox.path("merge/merged"));
    browser
        .click("Compare values")
        .shows("12 of 12 targets as expected")
        .shows("Merge check against")
        .screenshot("merge-compare");
    browser.click_on(".spot[href*=tensor]").shows("Difference").hides("Decoding");
    assert_eq!(browser.script("return document.querySelectorAll('canvas').length"), 3);
}

#[test]
fn a_conversion_is_checked_and_its_wrong_weight_leads_to_its_pictures() {
    let (_sandbox, _server, browser) = demo();
    let wrong = "model.layers.2.self_attn.k_proj.weight";
    browser.click("gguf/source").shows("Bits per weight").click("Compare").click_on("input[name=conversion]");
    browser.type_in("input[name=other]", "gguf/model-Q8_0.gguf\n").shows("Conversion check").has_verdict("failed");
    browser.shows("conversion-mismatch").shows("rotary embeddings").screenshot("conversion");
    assert_eq!(browser.script("return document.querySelector('[aria-label^=Worst] td a').innerText"), wrong);

    // The form still says which check this is, after a reload too.
    let is_ticked = "return document.querySelector('input[name=conversion]').checked";
    assert_eq!(browser.reload().shows("Conversion check").script(is_ticked), true);
    browser.click(wrong).shows("Difference").hides("Decoding").screenshot("conversion-pictures");
    assert_eq!(browser.script("return document.querySelectorAll('canvas').length"), 3);
}

#[test]
fn one_wrong_code_is_framed_in_the_picture_of_the_difference() {
    let (sandbox, _server, browser) = demo();
    let mut file = std::fs::read(sandbox.path("gguf/model-Q8_0.gguf")).unwrap();
    let middle = file.len() / 2;
    file[middle] ^= 0x40;
    sandbox.write("gguf/damaged.gguf", file);

    let report =
        sandbox.json("check-conversion gguf/source gguf/damaged.gguf").finds("conversion-mismatch", "1 value with").0;
    let damaged = report["tensors"].as_array().unwrap().iter().find(|tensor| tensor["damage"].is_object()).unwrap();
    let place = ["rows", "columns"].map(|axis| &damaged["damage"][axis]["start"]);
    browser.click("gguf/source").shows("Bits per weight").click("Compare").click_on("input[name=conversion]");
    browser.type_in("input[name=other]", "gguf/damaged.gguf\n").shows("Right weights:").screenshot("damage-report");
    browser.click(damaged["name"].as_str().unwrap());
    browser.shows(&format!("The frame marks the damage, in row {}, column {}.", place[0], place[1]));
    assert_eq!(browser.screenshot("damage").script("return document.querySelectorAll('rect.damage').length"), 1);
}

#[test]
fn bad_input_is_explained_and_takes_no_result_off_the_page() {
    let (sandbox, _server, browser) = demo();
    let keeps_result = |cause: &str| _ = browser.shows(cause).shows("2 failed, 6 passed").shows("Conversion report");
    browser.click("Check").shows("2 failed").click("Options");
    browser.type_in("input[name=root]", &format!("{}\n", sandbox.path("conversion/absent")));
    keeps_result("Folder of the files: ");
    browser.replace_in("input[name=root]", "").type_in("input[name=map]", "no equals sign\n");
    keeps_result("is not of the form OLD=NEW");
    browser.paste("{\n\"a\": [1 2]}");
    keeps_result("line 2, column 9");
    browser.screenshot("bad-input").paste("/not/served");
    keeps_result("/not/served: ");
    browser.paste("http://viewer.test/#r=2.AAAA");
    keeps_result("this link is damaged");
    browser.drop_files(&[sandbox.write("notes.txt", "")]);
    keeps_result("notes.txt: it is empty");

    browser.click("Dismiss").click("Compare").type_in("input[name=other]", "merge/base\n").shows("By layer");
    browser.replace_in("input[name=other]", &format!("{}\n", sandbox.path("merge/absent")));
    browser.shows("Compare it with: ").shows("By layer").click("Overview").shows("2 failed, 6 passed");
}
