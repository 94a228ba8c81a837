//! What a source holds: the model at a glance, and then its tensors, formats and metadata.

use shardlens_shared::catalog::Contents;
use shardlens_shared::human;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::profile::{FormatShare, ModelProfile, Totals};
use yew::prelude::*;

use super::list::TensorList;
use super::metadata::Metadata;
use super::{DataTable, text};
use crate::hooks::{PtrRc, use_ptr_memo};

/// The style sheet has this many hues. The table of formats lists any further ones.
const MOST_FORMATS: usize = 6;

#[derive(PartialEq, Properties)]
pub struct ModelCardProps {
    pub contents: PtrRc<Contents>,
    /// Whether the page's heading has the model's name.
    pub is_named_above: bool,
}

/// The main model. Files that are no model, such as arrays of data, have only their totals.
#[component]
pub fn ModelCard(ModelCardProps { contents, is_named_above }: &ModelCardProps) -> Html {
    let model = contents.models.first();
    let totals = model.map_or(&contents.totals, |model| &model.totals);
    if totals.tensors == 0 {
        return Html::default();
    }
    let facts = model.iter().flat_map(|model| &model.facts);
    html! {
        <section class="card model" aria-label="Model">
            if let Some(model) = model.filter(|_| !is_named_above) {
                <header>
                    <h2>{ text(&human::clip(&model.name, 200)) }</h2>
                    if contents.models.len() > 1 {
                        <span class="soft">{ format!("one of {} models here", contents.models.len()) }</span>
                    }
                </header>
            }
            <dl class="dimensions">
                if let Some(architecture) = model.and_then(|model| model.architecture.as_ref()) {
                    { fact("Architecture", &human::clip(architecture, 100), None) }
                }
                { sizes(totals, model.is_some()) }
                { for facts.map(|(label, value)| fact(label, value, None)) }
            </dl>
            { formats(&totals.formats) }
            if let Some(model) = model { { footnote(model) } }
        </section>
    }
}

/// What follows a value in brackets, as in `256 (8 active)`, goes on a line of its own.
fn fact(label: &str, value: &str, detail: Option<String>) -> Html {
    let bracketed = value.strip_suffix(')').and_then(|rest| rest.split_once(" ("));
    let (value, detail) = bracketed.map_or((value, detail), |(value, detail)| (value, Some(detail.to_owned())));
    html! {
        <div>
            <dt>{ text(label) }</dt>
            <dd class={classes!((value.len() > 12).then_some("wordy"))}>{ text(value) }</dd>
            if let Some(detail) = detail { <dd class="detail">{ text(&detail) }</dd> }
        </div>
    }
}

fn sizes(totals: &Totals, is_model: bool) -> Html {
    let rounded = totals.rounded_parameters();
    let exact = totals.parameters.map(human::number).filter(|exact| Some(exact) != rounded.as_ref());
    let stored = format!("{}, {}", human::count(totals.tensors, "tensor"), human::count(totals.files, "file"));
    let bits = totals.bits_per_weight().filter(|_| is_model);
    html! {
        <>
            if is_model { { fact("Parameters", rounded.as_deref().unwrap_or("unknown"), exact) } }
            { fact("Size", &human::bytes(totals.bytes), Some(stored)) }
            if let Some(bits) = bits { { fact("Bits per weight", &two_decimals(bits), None) } }
        </>
    }
}

/// `16`, `4.5` or `6.56`.
fn two_decimals(bits: f64) -> String {
    ((bits * 100.0).round() / 100.0).to_string()
}

/// A bar of the bytes in each format, and its key.
fn formats(shares: &[FormatShare]) -> Html {
    let total = shares.iter().map(|share| share.bytes as f64).sum::<f64>().max(1.0);
    let shown = || shares.iter().take(MOST_FORMATS).enumerate();
    let mut left = 0.0;
    let piece = |(n, share): (usize, &FormatShare)| {
        let (x, width) = (left, share.bytes as f64 / total * 100.0);
        left += width;
        html! { <rect class={format!("hue-{n}")} x={format!("{x}%")} width={format!("{width}%")} height="100%" /> }
    };
    let key = |(n, share): (usize, &FormatShare)| {
        let bits = share.bits_per_weight().map(|bits| format!("{} bits · ", two_decimals(bits))).unwrap_or_default();
        html! {
            <li class={format!("hue-{n}")}>
                { text(&share.format) }{ " " }<span class="soft">{ bits }{ human::bytes(share.bytes) }</span>
            </li>
        }
    };
    let pieces: Html = shown().map(piece).collect();
    html! {
        <div class="shares">
            <svg aria-hidden="true">{ pieces }</svg>
            <ul aria-label="Formats by size">
                { for shown().map(key) }
                if let more @ 1.. = shares.len().saturating_sub(MOST_FORMATS) {
                    <li class="soft">{ format!("{more} more") }</li>
                }
            </ul>
        </div>
    }
}

fn footnote(model: &ModelProfile) -> Html {
    let is_described = model.architecture.is_some() || !model.facts.is_empty();
    html! {
        <p class="footnote soft">
            if is_described { { text(&format!("Described by {}. ", model.basis)) } }
            if model.is_partial { { "Parameters and size cover only the files that were read." } }
        </p>
    }
}

#[derive(PartialEq, Properties)]
pub struct ContentsViewProps {
    pub contents: PtrRc<Contents>,
    /// What `contents` came from, unless that was a link. Long arrays of metadata are read through it.
    #[prop_or_default]
    pub checkpoint: Option<PtrRc<Checkpoint>>,
    /// The table of files, whose statuses rest on more than headers.
    #[prop_or_default]
    pub files: Html,
    /// More headers are to come.
    #[prop_or_default]
    pub is_arriving: bool,
}

#[component]
pub fn ContentsView(ContentsViewProps { contents, checkpoint, files, is_arriving }: &ContentsViewProps) -> Html {
    let models = use_ptr_memo(contents.clone(), |contents| ModelProfile::table(&contents.models));
    let formats = use_ptr_memo(contents.clone(), |contents| contents.totals.format_table());
    let has_header = !contents.stored.is_empty() || contents.files.iter().any(|file| file.tensors.is_some());
    // Shards come first, in a low table that scrolls, so that the tensors are not far below.
    let has_shards = contents.files.len() > 1;
    html! {
        <>
            if contents.models.len() > 1 { <DataTable title="Models" table={models} has_bars=true /> }
            if has_shards { <div class="brief">{ files.clone() }</div> }
            if has_header { <TensorList contents={contents.clone()} is_arriving={*is_arriving} /> }
            if contents.totals.formats.len() > 1 { <DataTable title="Formats" table={formats} has_bars=true /> }
            if !has_shards { { files.clone() } }
            <Metadata contents={contents.clone()} checkpoint={checkpoint.clone()} />
        </>
    }
}
