//! The keyboard, screen readers, phones and both colour schemes.

use serde_json::json;

use super::{LINK, demo};
use crate::support::browser::Browser;
use crate::support::fixture;

#[test]
fn the_keyboard_alone_verifies_and_copies() {
    let (_sandbox, _server, browser) = demo();
    browser.shows("agrees with itself").tab_to("Check").shows("2 failed");
    browser.tab_to("Share").shows("This link").tab_to("Copy").shows("copied");
    let link = browser.value(LINK);
    assert_eq!(browser.click("Shardlens").type_in("textarea", "\u{e009}v").value("textarea"), link);
}

#[test]
fn the_keyboard_gets_past_a_long_table_and_out_of_a_panel() {
    const ESCAPE: &str = "\u{e00c}";
    let (_sandbox, _server, browser) = demo();
    let focused = || browser.script("return document.activeElement.innerText");
    browser.click("Share").type_in(LINK, ESCAPE).hides("This link");
    assert_eq!(focused(), "Share");
    browser.click("Options").click("Browse…").shows("Choose this folder").type_in(":focus", ESCAPE);
    browser.hides("Choose this folder");
    assert_eq!(focused(), "Browse…");

    browser.click("Tensors").shows("Formats").click_on("input.filter").tab_to("Skip this table").press_tab();
    assert_eq!(browser.script("return document.activeElement.title"), "Download formats.csv");
}

#[test]
fn on_a_phone_all_tabs_are_in_sight_and_lead_past_a_tall_verdict() {
    let (_sandbox, _server, browser) = demo();
    browser.click("Check").shows("2 failed").resize(390);
    let tabs = "const tabs = document.querySelector('.tabs'), { top, height } = tabs.getBoundingClientRect();
        return [top < innerHeight / 4, height < 100, tabs.scrollWidth <= tabs.clientWidth]";
    assert_eq!(browser.click("Raw").shows("As written").script(tabs), json!([true, true, true]));
    browser.click("Tensors").shows("Formats").screenshot("phone-tensors");
}

#[test]
fn no_page_has_serious_accessibility_faults_or_overflows_a_phone() {
    let axe = std::fs::read_to_string(fixture("../../target/tools/axe/package/axe.min.js"))
        .expect("axe-core is needed; scripts/test fetches it");
    let (_sandbox, _server, browser) = demo();
    let pages = std::cell::Cell::new(0);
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
        browser.screenshot(&format!("phone-{}", pages.replace(pages.get() + 1))).resize(1280);
    };
    check(browser.click("Check").shows("2 failed").click("Options").click("Share").shows("This link"));
    check(browser.click("Browse…").shows("Choose this folder"));
    check(browser.click("Open the file").shows("This file"));
    check(browser.click("Tensors").shows("Formats"));
    check(browser.click("Structure").shows("Tensor tree"));
    check(browser.click("Scan").click("Scan all weights").shows("By layer"));
    check(browser.click_on(".spot.bad").shows("Code usage"));
    check(browser.click("merge-report.json").shows("Prove it"));
    check(browser.click("Diff the checkpoints").shows("headers only"));
    check(browser.click("Shardlens").shows("Recent jobs"));
}
