//! The page of a comparison, and the pictures that it leads to.

use safetensors::Dtype;
use serde_json::json;

use super::demo;
use crate::support::Sandbox;
use crate::support::browser::Browser;
use crate::support::tensors::{raw, weight};

fn numbers(browser: &Browser, table: &str) -> Vec<f32> {
    let cells = format!("document.querySelectorAll('[aria-label=\"{table} numbers\"] td:not(:first-child)')");
    serde_json::from_value(browser.script(&format!("return [...{cells}].map(cell => +cell.innerText)"))).unwrap()
}

#[test]
fn rows_say_right_or_wrong_and_all_three_pictures_show_the_same_cells() {
    let (_sandbox, _server, browser) = demo();
    browser.click("gguf/source").shows("Bits per weight").click("Compare").click_on("input[name=conversion]");
    browser.type_in("input[name=other]", "gguf/model-Q8_0.gguf\n").shows("has 1 wrong weight").hides("errors up to");
    browser
        .shows("1 of 4 wrong")
        .type_in("input.filter", "failed")
        .shows("Tensors 1 of")
        .replace_in("input.filter", "q_proj");

    // The converter reorders the rows of q.
    browser.click("model.layers.0.self_attn.q_proj.weight").shows("Difference");
    assert_eq!(browser.script("return document.activeElement.innerText"), "model.layers.0.self_attn.q_proj.weight");
    browser.go(&format!("{}&rows=1:3&columns=0:4", browser.address())).shows("Difference numbers");
    let [base, other, difference] = ["Base", "Other", "Difference"].map(|table| numbers(&browser, table));
    assert!((0..8).all(|n| (other[n] - base[n] - difference[n]).abs() < 1e-3), "{base:?} {other:?} {difference:?}");
}

#[test]
fn options_outlive_a_visit_to_a_picture_and_one_that_cannot_apply_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.model("all/a", &[weight("old.w", &[4], 0), weight("gone.w", &[4], 1), weight("x.w", &[4], 1)]);
    sandbox.model("all/b", &[weight("new.w", &[4], 0), weight("x.w", &[4], 2)]);
    let server = sandbox.serve("all/a --allow all");
    let browser = Browser::open(server.url.as_str());
    browser
        .click("Compare")
        .click("Options")
        .type_in("input[name=rename]", "old=new")
        .type_in("input[name=other]", "b\n");
    browser.shows("1 changed, 1 removed, 1 identical").click("gone.w").shows("Histogram").click("← Back");
    assert_eq!(browser.shows("1 changed, 1 removed, 1 identical").value("input[name=rename]"), "old=new");
    browser.click_on("input[name=conversion]").click("Options").click("Only sample the values").click("Compare values");
    browser.shows("is proved by all values").shows("1 changed, 1 removed");
}

#[test]
fn wide_values_stay_exact_in_the_page_and_in_its_downloads() {
    let sandbox = Sandbox::new();
    let steps = raw("steps", Dtype::I64, &[2], [16_777_217i64, -9_007_199_254_740_993].map(i64::to_le_bytes).concat());
    sandbox.model("m", &[steps.clone(), raw("huge", Dtype::F64, &[1], 1e60f64.to_le_bytes().to_vec())]);
    assert_eq!(sandbox.json("preview m huge").lacks("non-finite").0["max"], json!(1e60));
    sandbox.run("preview m steps --npy steps.npy").says("16,777,217");
    assert!(sandbox.read("steps.npy").ends_with(&steps.data));

    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser.click("steps").shows("-9,007,199,254,740,993").click_on("button[title='Download numbers.csv']");
    assert!(browser.downloaded("numbers.csv").contains("16777217,-9007199254740993"));
    browser.click("← Back").click("huge").shows("1.000e60").hides("NaN or infinite in");
}

#[test]
fn a_pinch_zooms_and_a_tap_shows_a_value() {
    let sandbox = Sandbox::new();
    sandbox.model("m", &[weight("w", &[64, 64], 0)]);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    let touch = |steps: &str| {
        browser.script(&format!(
            "const map = document.querySelector('.heatmap'), box = map.getBoundingClientRect();
             for (const [type, pointerId, across] of {steps}) map.dispatchEvent(new PointerEvent('pointer' + type, {{
                 bubbles: true, pointerType: 'touch', pointerId, isPrimary: pointerId == 1,
                 clientX: box.left + across * box.width, clientY: box.top + box.height / 2 }}))"
        ))
    };
    browser.click("w").shows("Histogram");
    touch("[['down', 1, 0.5], ['up', 1, 0.5]]");
    browser.shows("]: code").shows("rows 0:64");
    touch("[['down', 1, 0.4], ['down', 2, 0.6], ['move', 1, 0.3], ['move', 2, 0.7], ['up', 1, 0.3], ['up', 2, 0.7]]");
    browser.shows("rows 16:48");
}
