//! The page and its server: the token, the places that it was started with, and proxies.

use serde_json::json;

use super::{LINK, REPORT};
use crate::support::browser::Browser;
use crate::support::{Running, Sandbox, eventually, free_port, sha256};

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
    browser.click("Check").shows("1 failed, 2 passed");
    let marks = "return [...document.querySelectorAll('[aria-label=Files] .badge')].map(badge => badge.innerText)";
    assert_eq!(browser.script(marks), json!(["✕ failed", "✓ passed", "✓ passed"]));
    assert!(browser.click("Share").value(LINK).starts_with("https://viewer.test/#r="));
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
            .click("Check")
            .shows("2 failed");
        assert!(browser.click("Share").value(LINK).starts_with(&format!("http://127.0.0.1:{port}/{shown}#r=")));
    }
}
