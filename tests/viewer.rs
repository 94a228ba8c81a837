//! The viewer in headless Chromium: with its server, on static hosting, and behind nginx.

mod dropping;
mod firefox;
mod forms;
mod sharing;
mod verdict;

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::hub::Hub;
use crate::support::server::Server;
use crate::support::tensors::{self, shard_name, weight};
use crate::support::{Running, Sandbox, eventually, fixture, free_port, sha256};

const LINK: &str = "input[aria-label=Link]";
const REPORT: &str = "conversion/nvfp4/conversion-report.json";

fn demo() -> (Sandbox, Server, Browser) {
    let sandbox = Sandbox::new();
    let server = Server::of(sandbox.command("demo --dir . --port 0 --no-open"));
    let browser = Browser::open(server.url.as_str());
    (sandbox, server, browser)
}

/// Copies the viewer's files to a plain web server, which also serves the sandbox.
fn static_site(sandbox: &Sandbox) -> (Hub, String) {
    sandbox.run("site site").exits(0);
    let host = Hub::serve(&sandbox.path(""));
    let page = host.file("site/index.html");
    (host, page)
}

#[test]
fn the_main_job() {
    let (sandbox, server, browser) = demo();
    browser.shows("Conversion report").shows("agrees with itself").shows("all exact in E4M3");
    assert!(!browser.address().contains("token"));

    browser.click(&shard_name(2, 8)).shows("layers.0.attn.wq.weight").shows("Headers took 1 request");
    browser.type_in("input[type=search]", "w2.weight_scale_2").hides("attn.wq").reload().shows("4 of 51");
    browser.script("history.back()");
    browser.shows("Totals").click("Verify").shows("2 failed, 6 passed").reload().shows("digest-mismatch");
    browser.click("Raw").shows("As written").back().shows("Totals");

    let link = browser.shows("2 failed").click("Share").value(LINK);
    assert!(!link.contains(&server.token));
    let (host, page) = static_site(&sandbox);
    browser
        .go(&format!("{page}#{}", link.split_once('#').unwrap().1))
        .shows("2 failed, 6 passed")
        .shows("sender's claim")
        .click("Raw")
        .shows("shard_reports");
    assert!(host.asked().iter().all(|asked| asked.path.starts_with("/files/site/") && !asked.path.contains("api")));
    browser.go(&format!("{page}#r=1.AAAA")).shows("damaged");

    browser.go(server.url.as_str()).click("Verify").shows("2 failed");
    sandbox.shell(&format!("echo >> {REPORT}")).exits(0);
    browser.reload().shows("the manifest has changed since").hides("2 failed");
}

#[test]
fn a_verification_outlives_other_jobs_and_a_reload_of_pasted_text() {
    let (sandbox, _server, browser) = demo();
    browser.click("Verify").shows("2 failed").click("Scan").click("Scan all weights").shows("1 NaN among");
    browser.click("Overview").shows("2 failed").click("Scan").shows("1 NaN among");

    browser.click("Shardlens").shows("Look inside").paste(&String::from_utf8(sandbox.read(REPORT)).unwrap());
    browser.shows("pasted text").type_in("input[name=root]", &format!("{}\n", sandbox.path("conversion/nvfp4")));
    browser.shows("2 failed").reload().shows("2 failed");
}

#[test]
fn a_visit_without_the_token_asks_for_it_and_keeps_the_view() {
    let sandbox = Sandbox::with_demo();
    let server = sandbox.serve(".");
    let browser = Browser::open(&server.at(&format!("#source={}&tab=raw", sandbox.path("merge/merge-report.json"))));
    browser
        .type_in("input[name=token]", "wrong\n")
        .shows("does not accept")
        .type_in("input[name=token]", &format!("{}\n", server.url));
    browser.shows("shard_windows").click("Overview").shows("resharded").shows("size-changed");
    browser.go(&server.at("#source=/etc/passwd")).shows("--allow");
    browser
        .click("Shardlens")
        .click("cache/")
        .click("cache_manifest.json")
        .shows("4 shards × 250 rows")
        .click("latents_s2.shard1of4.u16.npy")
        .shows("[250, 8, 32]");
}

#[test]
fn with_no_backend_dropped_files_are_sliced_hashed_and_previewed() {
    let sandbox = Sandbox::with_demo();
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser
        .shows("This copy has no server")
        .paste(&String::from_utf8(sandbox.read(REPORT)).unwrap())
        .shows("agrees with itself")
        .reload()
        .shows("Shards");
    browser
        .drop_files(&Vec::from_iter((2..=8).map(|n| sandbox.path(&format!("conversion/nvfp4/{}", shard_name(n, 8))))));
    browser.shows("3 failed, 5 passed").shows("missing-file").shows("digest-mismatch").reload().shows("8 not checked");

    browser
        .click("Shardlens")
        .shows("Look inside")
        .drop_files(&[sandbox.sparse("big.safetensors")])
        .shows("6,000,000,")
        .shows("of 6.0 GB");
    browser.click("late").shows("in this browser").type_in(".heatmap", "0").shows("value -2.0");
}

#[test]
fn the_page_fetches_ranges_itself_and_falls_back_to_its_server() {
    let sandbox = Sandbox::new();
    sandbox.sparse("big.safetensors");
    sandbox.three_shards("repo");
    sandbox.model("repo/other", &[weight("layers.0.weight", &[2], 0)]);
    let ((_host, page), files, hub) =
        (static_site(&sandbox), Hub::serve(&sandbox.path("")), Hub::serve(&sandbox.path("repo")));
    let (url, open) = (files.file("big.safetensors"), |source: &str| format!("{page}#source={source}"));
    let browser = Browser::open(&open(&url));
    browser.shows("1 request, 64.0 kB of 6.0 GB");
    files.behave(|files| files.ignores_range = true);
    browser.reload().shows("late").shows("of 6.0 GB");
    files.behave(|files| files.ignores_range = false);
    browser.go(&open(&format!(
        "{}&tab=diff&other={}",
        files.file("repo/model.safetensors.index.json"),
        files.file("repo/other/model.safetensors")
    )));
    browser.shows("1 changed, 2 removed").shows("headers only");

    files.behave(|files| files.lacks_cors = true);
    browser.go(&open(&url)).shows("Access-Control-Allow-Origin");
    let sandbox = sandbox.with("HF_ENDPOINT", &hub.url);
    let server = sandbox.serve(&url);
    browser
        .go(server.url.as_str())
        .shows("late")
        .click("Shardlens")
        .type_in("textarea", "org/repo\n")
        .shows("Hub repository")
        .shows("layers.2.weight");
}

#[test]
fn text_from_files_stays_text_and_bad_input_is_explained() {
    let (sandbox, name) = (Sandbox::new(), "<img src=x onerror=alert(1)>");
    sandbox.model("m", &[weight(name, &[1], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    assert_eq!(browser.shows(name).script("return document.querySelectorAll('main img').length"), 0);
    browser
        .paste("{\n\"a\": [1 2]}")
        .shows("line 2, column 9")
        .paste("{\"a\": {\"b\": 42}}")
        .shows("No list of files")
        .shows("42");
}

#[test]
fn it_takes_its_places_from_the_server_and_gives_each_claim_its_own_result() {
    let sandbox = Sandbox::new();
    let claims = [("a.dat", "old"), ("a.dat", "a"), ("/far/b.dat", "b")];
    sandbox.write(
        "m/m.json",
        json!(claims.map(|(path, content)| json!({ "path": path, "sha256": sha256(content) }))).to_string(),
    );
    sandbox.write("root/a.dat", "a");
    sandbox.write("near/b.dat", "b");
    let server = sandbox.serve("m/m.json --root root --map /far=near --viewer-url https://viewer.test/");
    let browser = Browser::open(server.url.as_str());
    browser.click("Verify").shows("1 failed, 2 passed");
    let marks = "return [...document.querySelectorAll('[aria-label=Files] .badge')].map(badge => badge.innerText)";
    assert_eq!(browser.script(marks), json!(["✕ failed", "✓ passed", "✓ passed"]));
    assert!(browser.click("Share").value(LINK).starts_with("https://viewer.test/#r="));
}

#[test]
fn the_keyboard_alone_verifies_and_copies() {
    let (_sandbox, _server, browser) = demo();
    browser.shows("agrees with itself").tab_to("Verify").shows("2 failed");
    browser.tab_to("Share").shows("This link").tab_to("Copy").shows("copied");
    let link = browser.value(LINK);
    assert_eq!(browser.click("Shardlens").type_in("textarea", "\u{e009}v").value("textarea"), link);
}

#[test]
fn the_pointer_reads_zooms_and_pans_a_picture() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[64, 64], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("w").drag(".heatmap", 0).shows("rows 24:40, columns 24:40").shows("]: code");
    browser.drag(".heatmap", -300).shows("rows 24:40, columns 29:45");
}

#[test]
fn long_lists_are_virtual_and_sort_filter_fold_and_export() {
    let (sandbox, name) = (Sandbox::new(), |n: usize| format!("layers.{}.experts.{}.w", n / 100, n % 100));
    let all: Vec<_> = (0..3000)
        .map(|n| weight(&name(n), &[1 + usize::from(n == 1234)], 0))
        .chain([tensors::bf16("head", &[1], &[1.0])])
        .collect();
    sandbox.sharded("m", &all.chunks(1000).map(<[_]>::to_vec).collect::<Vec<_>>());
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    assert!(
        browser
            .shows("3,001 tensors")
            .script("return document.querySelectorAll('.virtual tr').length")
            .as_u64()
            .unwrap()
            < 50
    );
    browser.click("tensor").shows("head").script("document.querySelector('.virtual').scrollTop = 1e9");
    browser.shows("layers.29.experts.99.w").script("document.querySelector('.virtual').scrollTop = 0");
    browser
        .click("size")
        .shows(&name(1234))
        .click_on("option[value=BF16]")
        .shows("1 of 3,001")
        .click_on("button[title='Download tensors.csv']");
    assert!(browser.downloaded("tensors.csv").lines().nth(1).unwrap().starts_with("\"head\",\"BF16\""));
    browser.click("Structure").shows("layers.[0-29].experts.[0-99].w");
}

#[test]
fn scans_merge_checks_and_their_pictures() {
    let (sandbox, server, browser) = demo();
    browser
        .click("Scan")
        .click("Scan all weights")
        .shows("1 NaN among its scales")
        .click_on(".spot.bad")
        .shows("Code usage")
        .shows("[43, 192]");
    browser
        .click("+")
        .shows("rows 32:96")
        .type_in(".heatmap", "\u{e014}")
        .shows("columns 80:208")
        .shows("scale 0.00")
        .reload()
        .shows("columns 80:208");

    browser
        .click("merge-report.json")
        .click("Check the merge")
        .shows("headers only")
        .click("Compare values")
        .shows("12 of 12 targets as expected");
    browser.click("Share").click("Download as HTML").click("Save on this server");
    let saved = browser.value("input[aria-label^=Address]");
    assert!(browser.downloaded("shardlens-report.html").contains("mtp.fc"));
    browser.click_on(".spot.depth-7").shows("Difference").hides("Decoding");
    assert_eq!(browser.script("return document.querySelectorAll('canvas').length"), 3);

    browser.script("localStorage.clear()");
    browser.go(&saved).reload().shows("12 of 12 targets").shows("sender's claim");
    browser
        .go(&format!("file://{}", browser.downloads.path().join("shardlens-report.html").display()))
        .shows("12 of 12 targets");
    browser
        .go(server.url.as_str())
        .click("Shardlens")
        .shows("check-merge")
        .click("Revoke")
        .hides("Saved reports")
        .go(&saved)
        .shows("revoked");

    let stacked = sandbox.serve(&fixture("quant/gguf_mixed/model.gguf"));
    browser
        .go(stacked.url.as_str())
        .click("blk.0.ffn_down_exps.weight")
        .type_in("input[type=number]", "2")
        .shows("slice 2, rows 0:20");
}

#[test]
fn no_page_has_serious_accessibility_faults_or_overflows_a_phone() {
    let axe = std::fs::read_to_string(fixture("../../target/tools/axe/package/axe.min.js"))
        .expect("axe-core is needed; scripts/test fetches it");
    let (_sandbox, _server, browser) = demo();
    let check = |browser: &Browser| {
        for (scheme, width) in [("light", 1280), ("dark", 400)] {
            browser.resize(width);
            let faults = browser.script(&format!(
                "document.documentElement.style.colorScheme = '{scheme}'; if (!window.axe) {{ {axe} }}
                 return axe.run().then(all => [document.documentElement.scrollWidth > innerWidth,
                    all.violations.filter(one => ['serious', 'critical'].includes(one.impact)).map(one => one.id + one.nodes[0].html)])"
            ));
            assert_eq!(faults, json!([false, []]), "{scheme} {}", browser.address());
        }
        browser.resize(1280);
    };
    check(browser.click("Verify").shows("2 failed").click("Options").click("Share").shows("This link"));
    check(browser.click("Tensors").shows("Formats"));
    check(browser.click("Structure").shows("Tensor tree"));
    check(browser.click("Scan").click("Scan all weights").shows("By layer"));
    check(browser.click_on(".spot.bad").shows("Code usage"));
    check(browser.click("merge-report.json").shows("Prove it"));
    check(browser.click("Diff the checkpoints").shows("headers only"));
    check(browser.click("Shardlens").shows("Recent jobs"));
}

#[test]
fn it_works_behind_nginx_whether_or_not_that_keeps_the_base_path() {
    let (sandbox, port) = (Sandbox::with_demo(), free_port());
    let server = sandbox.serve(&format!("{REPORT} --base-path /kept/it"));
    let origin = server.url.origin().ascii_serialization();
    let folders: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path nginx;")).concat();
    let settings = sandbox.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders}
             server {{ listen 127.0.0.1:{port}; location /kept/ {{ proxy_pass {origin}; }} location /stripped/ {{ proxy_pass {origin}/; }} }} }}"
        ),
    );
    let nginx = sandbox
        .program("nginx")
        .env("PATH", "/usr/sbin:/usr/bin")
        .args(["-e", "stderr", "-p", &sandbox.path(""), "-c", &settings])
        .spawn();
    let _nginx = Running(Some(nginx.expect("nginx is needed; scripts/test installs it")));
    eventually("nginx", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let browser = Browser::open("about:blank");
    for (path, shown) in [("kept/it", "kept/it/"), ("stripped/", "stripped/")] {
        browser
            .go(&format!("http://127.0.0.1:{port}/{path}{}", &server.url[url::Position::AfterPath..]))
            .click("Verify")
            .shows("2 failed");
        assert!(browser.click("Share").value(LINK).starts_with(&format!("http://127.0.0.1:{port}/{shown}#r=")));
    }
}
