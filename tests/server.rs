//! Who may ask the server, and what it may read.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::hub::Hub;
use crate::support::server::{Server, http};
use crate::support::{Sandbox, eventually, sha256};

#[test]
fn every_route_but_the_open_ones_wants_the_token() {
    let server = Sandbox::new().serve("");
    let document: Value = serde_json::from_slice(&http("GET", &server.at("api/openapi.json"), &[], "").2).unwrap();
    let mut open = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let status = http(
                &method.to_uppercase(),
                &server.at(&path[1..].replace("{id}", "0")),
                &[("authorization", "Bearer wrong")],
                "",
            )
            .0;
            assert_eq!(status == 401, operation["security"].is_array(), "{method} {path}");
            open.extend((status != 401).then_some(path));
        }
    }
    assert_eq!(open, ["/api/saved/{id}", "/api/health"]);
    assert!(
        document["components"]["schemas"]["VerifyReport"].is_object()
            || document["components"]["schemas"]["Report"].is_object()
    );
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let server = Sandbox::new().serve("--public-host proxy.test");
    let status = |header| http("GET", &server.at(&format!("api/session?token={}", server.token)), &[header], "").0;
    assert_eq!(
        [("host", "localhost:9"), ("host", "[::1]:9"), ("host", "proxy.test"), ("origin", "http://localhost:9")]
            .map(status),
        [200; 4]
    );
    assert_eq!(
        [("host", "other.test"), ("host", "localhost.other.test"), ("origin", "http://other.test"), ("origin", "null")]
            .map(status),
        [403; 4]
    );
    assert_eq!(server.url.host_str(), Some("127.0.0.1"));
    assert!(
        http("GET", &server.at(""), &[], "").1["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
}

#[test]
fn nothing_leads_out_of_the_served_folders() {
    let sandbox = Sandbox::new();
    let (secret, served) = (sandbox.write("served-not/secret", "s"), sandbox.path("served"));
    sandbox.write("served/inside", "s");
    sandbox.link("served/link", &secret);
    sandbox.link("served/folder", "../served-not");
    let names = ["inside", "../served-not/secret", &secret, "link", "folder/secret"];
    let manifest = sandbox.write(
        "served/m.json",
        Value::from_iter(names.map(|name| json!({ "path": name, "sha256": sha256("s") }))).to_string(),
    );
    let (server, request) = (sandbox.serve(&manifest), json!({ "kind": "verify", "source": manifest }));

    assert_eq!(server.get(&format!("read?at={served}/inside")), (200, "s".to_owned()));
    for route in ["read", "locate", "browse"] {
        let refusals = ["../served-not/secret", "../served-not/absent", "link", "folder", "folder/absent"]
            .map(|name| server.get(&format!("{route}?at={served}/{name}")));
        assert!(refusals.iter().all(|refusal| refusal.0 == 403 && *refusal == refusals[0]), "{refusals:?}");
    }
    let report = server.report(request.clone()).is("incomplete").finds("not-checked", "--allow");
    assert_eq!(
        report.column("files", "status"),
        json!(["passed", "not-checked", "not-checked", "not-checked", "not-checked"])
    );
    sandbox.serve(&format!("{manifest} --allow served-not")).report(request).is("passed");
    sandbox.json("verify served/m.json").is("passed");
    assert_eq!(std::fs::metadata(sandbox.path("state")).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn it_fetches_only_from_its_hosts_even_after_a_redirect() {
    let sandbox = Sandbox::new();
    sandbox.model("repo", &[]);
    let hub = Hub::serve(&sandbox.path("repo"));
    let (sandbox, file) = (sandbox.with("HF_ENDPOINT", &hub.url), hub.file("model.safetensors"));
    let statuses = |arguments: &str| {
        let server = sandbox.serve(arguments);
        [&file, &format!("hf://org/repo@{}/model.safetensors", crate::support::hub::COMMIT)]
            .map(|at| server.get(&format!("read?at={at}")).0)
    };
    assert_eq!(statuses(""), [403; 2]);
    assert!(hub.asked().iter().all(|asked| !asked.is_storage));
    assert_eq!(
        [statuses(&file), statuses(&format!("--allow-host {}", &hub.storage["http://".len()..]))],
        [[200; 2]; 2]
    );
}

#[test]
fn bad_requests_are_refused_clearly_and_logs_hold_no_secrets() {
    let server = Sandbox::new().serve("--log-json --log-level debug");
    let refusal = |body: Value| server.call("POST", "jobs", &body);
    assert!(matches!(refusal(json!({ "kind": "other" })), (422, message) if message.contains("unknown variant")));
    assert!(matches!(refusal(json!("x".repeat(64_000_000))), (413, message) if message.contains("limit")));
    server.get(&format!("read?token={}&at=http://127.0.0.1:2/f%3Fsignature=secret", server.token));
    server.process.signal(Signal::INT);
    let log = server.process.wait().exits(0).says(r#""route":"/api/read","status":403"#).stderr;
    assert!(
        !log.contains(&server.token)
            && !log.contains("secret")
            && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()),
        "{log}"
    );
}

#[test]
fn a_browser_is_opened_only_with_a_display_and_never_sees_the_token_as_an_argument() {
    for display in ["", ":0"] {
        let sandbox = Sandbox::new();
        sandbox.write("bin/xdg-open", "#!/bin/sh\necho \"$1\" > opened\n");
        sandbox.shell("chmod +x bin/xdg-open").exits(0);
        let path = sandbox.path("bin");
        let sandbox = sandbox.with("PATH", &path).with("DISPLAY", display);
        let server = Server::of(sandbox.command("serve --port 0"));
        // It answers only after it has decided.
        assert_eq!(server.get("session").0, 200);
        assert_eq!(std::fs::exists(sandbox.path("state")).unwrap(), !display.is_empty());
        if !display.is_empty() {
            let page = eventually("a browser", || {
                std::fs::read_to_string(sandbox.path("opened")).ok().filter(|page| !page.is_empty())
            });
            assert!(
                !page.contains(&server.token) && std::fs::read_to_string(page.trim()).unwrap().contains(&server.token)
            );
        }
    }
}
