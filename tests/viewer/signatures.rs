//! Signatures, on a page that has no server.

use super::static_site;
use crate::signatures::{make_key, signed};
use crate::support::browser::Browser;

#[test]
fn a_signature_is_tested_against_a_dropped_or_pasted_key() {
    let sandbox = signed();
    make_key(&sandbox, "other", "P-384");
    let (_host, page) = static_site(&sandbox);
    let browser = Browser::open(&page);
    browser.shows("no server").drop_folder(&sandbox.path("m")).has_verdict("passed").shows("signer was not checked");

    browser.drop_files(&[sandbox.path("key.pem")]).shows("this is a private key");
    browser.drop_files(&[sandbox.path("key.pub")]).shows("The key is in the form").click("Check");
    browser.shows("signed by the P-256 key").has_verdict("passed").screenshot("signed");

    let other = String::from_utf8(sandbox.read("other.pub")).unwrap();
    browser.replace_in("textarea[name=key]", &other).click("Check");
    browser.shows("not made with the given key").has_verdict("failed");
}
