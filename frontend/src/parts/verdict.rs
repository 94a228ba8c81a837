//! What comes first on every page: the verdict and its findings, or why there is none.

use shardlens_shared::finding::{Finding, Severity, Status};
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::table::Tone;
use yew::prelude::*;

use super::{TokenForm, text};

const SHOWN_AT_FIRST: usize = 8;

/// So that no status is told by colour alone.
pub fn symbol(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "✓",
        Tone::Neutral => "•",
        Tone::Doubtful => "!",
        Tone::Bad => "✕",
    }
}

pub fn badge(tone: Tone, word: &str) -> Html {
    html! {
        <span class={classes!("badge", tone.to_string())}>
            <span aria-hidden="true">{ symbol(tone) }{ " " }</span>{ text(word) }
        </span>
    }
}

fn list(findings: &[Finding]) -> Html {
    let item = |finding: &Finding| {
        let tone = match finding.severity {
            Severity::Error => Tone::Bad,
            Severity::Warning => Tone::Doubtful,
            Severity::Note => Tone::Neutral,
        };
        html! {
            <li>
                <span>
                    <span class="hidden">{ format!("{}: ", finding.severity) }</span>
                    { badge(tone, &finding.code.to_string()) }
                </span>
                <span>{ text(&finding.message) }</span>
            </li>
        }
    };
    html! { <ul class="findings">{ for findings.iter().take(1000).map(item) }</ul> }
}

#[derive(PartialEq, Properties)]
pub struct VerdictProps {
    pub findings: Vec<Finding>,
    pub summary: String,
    /// What it rests on.
    #[prop_or_default]
    pub basis: String,
}

#[component]
pub fn Verdict(VerdictProps { findings, summary, basis }: &VerdictProps) -> Html {
    let (status, (first, more)) = (Status::of(findings), findings.split_at(findings.len().min(SHOWN_AT_FIRST)));
    let has_doubts = status == Status::Passed && findings.iter().any(|finding| finding.severity == Severity::Warning);
    let (tone, word) = if has_doubts {
        (Tone::Doubtful, "passed with warnings".to_owned())
    } else {
        (status.into(), status.to_string())
    };
    html! {
        <section class={classes!("card", "stack", "verdict", tone.to_string())} aria-label="Verdict">
            <p role="status">{ badge(tone, &word) }{ " " }{ text(summary) }</p>
            if !first.is_empty() { { list(first) } }
            if !more.is_empty() {
                <details><summary>{ format!("{} more", more.len()) }</summary>{ list(more) }</details>
            }
            if !basis.is_empty() { <p class="soft">{ text(basis) }</p> }
        </section>
    }
}

#[derive(PartialEq, Properties)]
pub struct FailureProps {
    pub error: SourceError,
}

#[component]
pub fn Failure(FailureProps { error }: &FailureProps) -> Html {
    if error.fault == Fault::NeedsToken {
        return html! { <TokenForm /> };
    }
    html! {
        <div class="card verdict bad" role="alert">
            <p>{ badge(Tone::Bad, "error") }{ " " }{ text(&error.message) }</p>
        </div>
    }
}
