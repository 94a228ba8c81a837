//! What `peek` and the viewer say of a model: its profile, tensors, metadata, pictures and worst tensors.

use serde_json::json;

use crate::support::browser::Browser;
use crate::support::tensors::{Tensor, as_floats, bf16, file, floats, npy_values, values, weight};
use crate::support::{Sandbox, eventually, fixture};

/// Twelve layers, of which the last is in another format.
fn small_model() -> Vec<Tensor> {
    let name = |layer: u64, module: &str| format!("model.layers.{layer}.{module}.weight");
    let mut tensors = vec![weight("model.embed_tokens.weight", &[50, 16], 0)];
    for layer in 0..12 {
        tensors.push(weight(&name(layer, "self_attn.q_proj"), &[16, 16], layer));
        tensors.push(match layer {
            11 => bf16(&name(layer, "mlp.up_proj"), &[24, 16], &values(24 * 16, layer)),
            _ => weight(&name(layer, "mlp.up_proj"), &[24, 16], layer),
        });
    }
    tensors
}

fn with_small_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.model("tiny", &small_model());
    let text_config = json!({ "num_hidden_layers": 12, "hidden_size": 16, "intermediate_size": 24, "vocab_size": 50 });
    let config = json!({ "architectures": ["TinyForCausalLM"], "text_config": text_config });
    sandbox.write("tiny/config.json", config.to_string());
    sandbox
}

fn chat_template() -> String {
    format!("{{% for message in messages %}}\n{}\n{{% endfor %}}", "{{ message.content }} ".repeat(60))
}

/// A GGUF file with a vocabulary of 1,000 tokens, a long chat template and one tensor.
fn gguf() -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let entry = |key: &str, kind: u32, value: &[u8]| [&text(key), &kind.to_le_bytes()[..], value].concat();
    let tokens: Vec<u8> = (0..1000).flat_map(|n| text(&format!("token, {n}"))).collect();
    let entries = [
        entry("general.architecture", 8, &text("llama")),
        entry("general.name", 8, &text("Tiny Chat")),
        entry("llama.block_count", 4, &7u32.to_le_bytes()),
        entry("tokenizer.ggml.tokens", 9, &[&8u32.to_le_bytes()[..], &1000u64.to_le_bytes(), &tokens].concat()),
        entry("tokenizer.chat_template", 8, &text(&chat_template())),
    ];
    let counts = [1, entries.len() as u64].map(u64::to_le_bytes).concat();
    // One dimension of length 8, the type F32, and the offset 0.
    let tensor = [&text("norm.weight"), &1u32.to_le_bytes()[..], &8u64.to_le_bytes(), &[0; 12]].concat();
    let mut file = [b"GGUF\x03\0\0\0", &counts[..], &entries.concat(), &tensor].concat();
    file.resize(file.len().next_multiple_of(32) + 32, 0);
    file
}

/// Each line of standard output, with its columns one space apart.
fn lines(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox.run(arguments).stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// The first word of each line that starts with a tensor's name.
fn names(lines: &[String]) -> Vec<&str> {
    lines.iter().filter(|line| line.starts_with("model.layers")).filter_map(|line| line.split(' ').next()).collect()
}

#[test]
fn peek_leads_with_the_model_and_folds_families() {
    let sandbox = with_small_model();
    let printed = lines(&sandbox, "peek tiny");
    let expected = [
        "Name tiny",
        "Architecture TinyForCausalLM",
        "Layers 12",
        "Hidden size 16",
        "Feed-forward size 24",
        "Vocabulary 50",
    ];
    assert_eq!(printed[2..8], expected);
    assert_eq!(printed[8], "Parameters 8,480");
    let family = "model.layers.[0-11].mlp.up_proj.weight 12 F32 ×11, BF16 ×1 [24, 16] 17.7 kB 4,608";
    assert!(printed.iter().any(|line| line == family), "{printed:#?}");

    let every_layer = Vec::from_iter((0..12).map(|n| format!("model.layers.{n}.mlp.up_proj.weight")));
    assert_eq!(names(&lines(&sandbox, "peek tiny --filter layers.*.MLP.up_proj")), every_layer);
    assert_eq!(names(&lines(&sandbox, "peek tiny --filter layers.1")).len(), 2);
    assert_eq!(names(&lines(&sandbox, "peek tiny --all")).len(), 24);

    sandbox.write("tiny/config.json", "{\"cut");
    assert_eq!(lines(&sandbox, "peek tiny")[2..5], ["Name tiny", "Layers 12", "Token embedding 50 × 16"]);
}

#[test]
fn peek_cuts_long_metadata_until_it_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", gguf());
    let printed = lines(&sandbox, "peek m.gguf");
    assert_eq!(printed[2..6], ["Name Tiny Chat", "Architecture llama", "Layers 7", "Vocabulary 1,000"]);
    assert!(printed.iter().all(|line| line.len() < 200));

    let answer = sandbox.json("peek m.gguf --metadata=TOKENIZER").finds("config-mismatch", "no layer is stored");
    let whole = answer.column("metadata", "value");
    let tokens: Vec<String> = serde_json::from_str(whole[0].as_str().unwrap()).unwrap();
    assert_eq!((tokens.len(), tokens[999].as_str()), (1000, "token, 999"));
    assert_eq!(whole[1], chat_template());
    assert!(lines(&sandbox, "peek --metadata m.gguf").contains(&"{% endfor %}".to_owned()));
}

const FILTER: &str = "input.filter";

/// Replaces what is in a search box, as typing does.
fn search<'a>(browser: &'a Browser, selector: &str, words: &str) -> &'a Browser {
    let (control_a, release, backspace) = ("\u{e009}a", "\u{e000}", "\u{e003}");
    browser.type_in(selector, &format!("{control_a}{release}{backspace}{words}"))
}

/// The names in the first column of the table with this label.
fn listed(browser: &Browser, label: &str) -> Vec<String> {
    let script = format!(
        "return [...document.querySelectorAll('[aria-label={label:?}] td:first-child .name')].map(name => name.innerText)"
    );
    serde_json::from_value(browser.script(&script)).unwrap()
}

fn downloaded_npy(browser: &Browser, name: &str) -> Vec<u8> {
    eventually(name, || std::fs::read(browser.downloads.path().join(name)).ok().filter(|bytes| !bytes.is_empty()))
}

#[test]
fn the_page_leads_with_the_model_and_searches_its_tensors() {
    let sandbox = with_small_model();
    let server = sandbox.serve("tiny");
    let browser = Browser::open(server.url.as_str());
    let card = browser.shows("TinyForCausalLM").script("return document.querySelector('.model').innerText");
    assert_eq!(browser.script("return document.querySelector('h1').innerText"), "tiny");
    let card = card.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for fact in
        ["Architecture TinyForCausalLM", "Parameters 8,480", "Layers 12", "Hidden size 16", "BF16 16 bits · 768 B"]
    {
        assert!(card.contains(fact), "{fact} in {card}");
    }

    search(&browser, FILTER, "LAYERS.1").shows("2 of 25");
    search(&browser, FILTER, "layers.*.mlp.up_proj").shows("12 of 25");
    assert_eq!(listed(&browser, "Tensors")[2], "model.layers.2.mlp.up_proj.weight");
    search(&browser, "[aria-label='Search metadata']", "hidden_size")
        .shows("text_config.hidden_size")
        .hides("vocab_size");
    browser
        .click("Structure")
        .shows("F32 ×11, BF16 ×1")
        .click("model.layers.[0-11].self_attn.q_proj.weight")
        .shows("12 of 25");
}

#[test]
fn a_long_list_keeps_its_place_and_never_goes_blank() {
    let sandbox = Sandbox::new();
    sandbox.model(
        "m",
        &Vec::from_iter((0..3000).map(|n| weight(&format!("layers.{}.experts.{}.w", n / 100, n % 100), &[2], 0))),
    );
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    let scroll_to = |top: u32| browser.script(&format!("document.querySelector('.virtual').scrollTop = {top}"));

    browser.shows("3,000 tensors").click("tensor").click("tensor ↑").shows("layers.29.experts.99.w");
    search(&browser, FILTER, "layers.2*").shows("1,100 of 3,000");
    scroll_to(32 * 500);
    let place = "return [document.querySelector('.virtual').scrollTop, scrollY, document.activeElement.innerText]";
    browser.shows("layers.24.experts.90.w").script("document.querySelector('.virtual').scrollIntoView()");
    let page_top = browser.script("return scrollY");
    assert!(page_top.as_f64().unwrap() > 0.0);
    for go_back in ["document.querySelector('main .row > a').click()", "history.back()"] {
        browser.click("layers.24.experts.90.w").shows("Histogram").script(go_back);
        browser.shows("1,100 of 3,000").shows("tensor ↓");
        assert_eq!(browser.script(place), json!([32 * 500, page_top, "layers.24.experts.90.w"]));
    }

    search(&browser, FILTER, "").shows("layers.29.experts.99.w");
    scroll_to(32 * 2000);
    search(browser.shows("layers.9.experts.90.w"), FILTER, "layers.3.experts.7").shows("1 of 3,000");
    search(&browser, FILTER, "").hides("1 of 3,000");
    let name_in_sight = "const list = document.querySelector('.virtual'); list.scrollIntoView(); const box = list.getBoundingClientRect();
        return document.elementFromPoint(box.left + 40, box.top + 200).innerText";
    eventually("rows in sight", || {
        browser.script(name_in_sight).as_str().filter(|name| name.starts_with("layers.")).map(drop)
    });
}

#[test]
fn metadata_is_whole_and_can_be_searched_and_copied() {
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", gguf());
    let server = sandbox.serve("m.gguf");
    let browser = Browser::open(server.url.as_str());
    assert_eq!(browser.shows("Tiny Chat").script("return document.querySelector('h1').innerText"), "Tiny Chat");
    browser.click_on(".long-value summary").shows("{% endfor %}").click("Copy all").shows("copied");
    browser.script("document.body.insertAdjacentHTML('beforeend', '<textarea id=pasted></textarea>')");
    assert_eq!(browser.type_in("#pasted", "\u{e009}v").value("#pasted"), chat_template());

    browser.click("Show all 1,000").shows("1,000 items").shows("token, 9");
    search(&browser, "[aria-label='Search metadata']", "TOKEN, 987").shows("1 of 1,000 items").hides("general.name");
    browser.click_on("button[title='Download tokenizer.ggml.tokens.csv']");
    assert!(browser.downloaded("tokenizer.ggml.tokens.csv").contains("987,\"token, 987\""));
}

#[test]
fn a_preview_has_axes_numbers_neighbours_and_a_download() {
    let (sandbox, columns) = (Sandbox::new(), 1500);
    let layers = [2, 9, 10].map(|layer| weight(&format!("h.{layer}.w"), &[40, columns], layer));
    sandbox.model("m", &layers);
    let server = sandbox.serve("m");
    let browser = Browser::open(server.url.as_str());
    browser
        .click("h.2.w")
        .shows("each pixel the largest of")
        .hides("These statistics cover only")
        .click("Download npy");
    assert_eq!(npy_values(&downloaded_npy(&browser, "h.2.w.npy")), as_floats(&layers[0].data));
    let ticks = "return [...document.querySelectorAll('.axis')].map(axis => [...axis.querySelectorAll('text')].map(tick => tick.textContent).join())";
    assert_eq!(browser.script(ticks), json!(["0,256,512,768,1024,1280", "0,8,16,24,32"]));

    browser.go(&format!("{}&rows=3:5&columns=7:10", browser.address())).shows("cover only 6 of 60,000 values");
    browser.click("Next layer").shows("h.9.w").click("Next layer").shows("h.10.w");
    let all = as_floats(&layers[2].data);
    let window = [3, 4].map(|row| all[row * columns + 7..][..3].to_vec()).concat();
    let numbers = "return [...document.querySelectorAll('[aria-label=Numbers] td:not(:first-child)')].map(cell => +cell.innerText)";
    eventually("the numbers of layer 10", || {
        let shown: Vec<f32> = serde_json::from_value(browser.script(numbers)).unwrap();
        (shown.len() == 6 && shown.iter().zip(&window).all(|(shown, value)| (shown - value).abs() < 1e-4)).then_some(())
    });
    browser.click("Download npy");
    assert_eq!(npy_values(&downloaded_npy(&browser, "h.10.w.rows-3-5.columns-7-10.npy")), window);
    browser.click("Previous layer").shows("h.9.w");
}

/// `base`, and `other` with an error that grows from layer to layer, but is largest in layer 3.
fn with_growing_errors() -> Sandbox {
    let sandbox = Sandbox::new();
    let model = |error: fn(u64) -> f32| {
        let layer = |n| {
            floats(
                &format!("h.{n}.w"),
                &[8, 8],
                &Vec::from_iter(values(64, 1).iter().map(|value| value * (1.0 + error(n)))),
            )
        };
        Vec::from_iter((0..12).map(layer))
    };
    sandbox.model("base", &model(|_| 0.0));
    sandbox.model("other", &model(|n| if n == 3 { 0.115 } else { 0.1 + n as f32 / 1000.0 }));
    sandbox
}

#[test]
fn top_and_sort_list_the_worst_tensors() {
    let sandbox = with_growing_errors();
    let listed = |arguments: &str| -> Vec<String> {
        let rows = lines(&sandbox, arguments).into_iter().filter(|line| line.starts_with("h."));
        rows.map(|row| row.split(' ').next().unwrap().to_owned()).collect()
    };
    assert_eq!(listed("diff base other"), ["h.*.w"]);
    assert_eq!(listed("diff base other --top 3"), ["h.3.w", "h.11.w", "h.10.w"]);
    assert_eq!(listed("diff base other --sort name")[2], "h.2.w");
    assert_eq!(listed("scan other --sort STD --top 2"), ["h.3.w", "h.11.w"]);
    sandbox.run("scan other --sort cosine").exits(2).says("--sort takes worst, name, min");

    sandbox.model("bad", &[floats("h.0.w", &[2], &[9.0, 1.0]), floats("h.1.w", &[2], &[f32::NAN, 1.0])]);
    assert_eq!(listed("scan bad --top 1"), ["h.1.w"]);
}

#[test]
fn the_families_of_reports_show_all_their_formats() {
    let sandbox = Sandbox::new();
    sandbox.model("tiny", &small_model());
    for command in ["scan tiny", "diff tiny tiny"] {
        sandbox.run(command).exits(0).says("F32 ×11, BF16 ×1");
    }
}

#[test]
fn a_comparison_leads_with_the_worst_tensors_and_its_map_ranks_layers() {
    let sandbox = with_growing_errors();
    let server = sandbox.serve(".");
    let browser = Browser::open(server.url.as_str());
    browser.shows("one of 2 models").go(&server.at(&format!(
        "#source={}&tab=diff&other={}",
        sandbox.path("base"),
        sandbox.path("other")
    )));
    browser.click("Compare values").shows("relative error up to");
    assert_eq!(listed(&browser, "Largest changes")[..3], ["h.3.w", "h.11.w", "h.10.w"]);
    let depths = browser.script("return [...document.querySelectorAll('.map .spot:not(.bad)')].map(spot => +spot.className.match(/depth-(.)/)[1])");
    let mut depths: Vec<u64> = serde_json::from_value(depths).unwrap();
    assert_eq!((depths.remove(3), depths[0], depths[10]), (7, 1, 6));
    assert!(depths.is_sorted());

    browser.click("h.*.w").shows("Tensors");
    search(&browser, FILTER, "h.1*")
        .shows("3 of 12")
        .click("h.1.w")
        .shows("Difference")
        .click("← Back")
        .shows("3 of 12");
}

#[test]
fn each_tensor_link_opens_its_own_model_and_a_scale_opens_itself() {
    let sandbox = Sandbox::new();
    sandbox.model("pipeline/unet", &[weight("conv.weight", &[3, 4], 0)]);
    sandbox.model("pipeline/vae", &[weight("conv.weight", &[5, 6], 0)]);
    sandbox.write("pipeline/vae/extra.safetensors", file(&[weight("conv.weight", &[7, 8], 0)]));
    let server = sandbox.serve("pipeline");
    let browser = Browser::open(server.url.as_str());
    let models = [("unet/", "[3, 4]; rows"), ("vae/", "[5, 6]; rows"), ("vae/extra.safetensors:", "[7, 8]; rows")];
    for (model, caption) in models {
        browser.shows("one of 3 models").click(&format!("{model}conv.weight")).shows(caption).click("← Back");
    }
    browser
        .click("vae/model.safetensors")
        .hides("unet/conv.weight")
        .click_on("[aria-label=Tensors] td a")
        .shows("[5, 6]; rows");

    let quantized = sandbox.serve(&fixture("quant/nvfp4_modelopt"));
    browser.go(quantized.url.as_str()).click_on("option[value=stored]");
    browser.click("model.layers.0.mlp.down_proj.weight_scale").shows("F8_E4M3 [96, 9]; rows").click("← Back");
    browser.click("model.layers.0.mlp.down_proj.weight").shows("[96, 144]; rows").shows("Code usage");
}

/// Two experts of 3 rows, and the same transposed, but for 4 more in row 2 and column 1 of the second.
fn experts_both_ways(name: &str, columns: usize) -> [Tensor; 2] {
    let (size, straight) = (3 * columns, values(2 * 3 * columns, 1));
    let mut turned: Vec<f32> =
        (0..2 * size).map(|n| straight[n / size * size + n % 3 * columns + n % size / 3]).collect();
    turned[size + 3 + 2] += 4.0;
    [floats(name, &[2, 3, columns], &straight), floats(name, &[2, columns, 3], &turned)]
}

#[test]
fn the_difference_picture_follows_a_transposition() {
    let (sandbox, names) = (Sandbox::new(), ["layers.0.experts.up", "layers.0.experts.square"]);
    let ([up, turned_up], [square, turned_square]) = (experts_both_ways(names[0], 4), experts_both_ways(names[1], 3));
    sandbox.model("base", &[up, square]);
    sandbox.model("other", &[turned_up, turned_square]);
    let server = sandbox.serve(".");
    let browser = Browser::open(server.url.as_str());
    let (base, other) = (sandbox.path("base"), sandbox.path("other"));
    let numbers = |table: &str| {
        let cells = format!("document.querySelectorAll('[aria-label=\"{table} numbers\"] td:not(:first-child)')");
        serde_json::from_value::<Vec<f32>>(browser.script(&format!("return [...{cells}].map(cell => +cell.innerText)")))
            .unwrap()
    };
    browser.shows("one of 2 models");
    for name in names {
        let view = format!("#source={base}&tab=diff&other={other}&tensor={name}&slice=1&rows=2:3&columns=0:3");
        browser.go("about:blank").go(&server.at(&view)).shows("Difference numbers");
        assert_eq!(numbers("Difference"), [0.0, 4.0, 0.0], "{name}");
        assert_eq!((numbers("Other")[0], numbers("Other")[2]), (numbers("Base")[0], numbers("Base")[2]), "{name}");
    }
}
