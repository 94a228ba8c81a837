//! Which result a source's page shows, and shares.

use shardlens_shared::check::Report;
use shardlens_shared::checkpoint::Subject;
use shardlens_shared::share::Shared;
use shardlens_shared::view::{Tab, View};
use yew::prelude::*;

use crate::hooks::PtrRc;
use crate::io::page;
use crate::parts::{JobStatus, ReportView, Shareable, use_job};
use crate::router::use_router;
use crate::store::Sent;

/// A job's result comes before the page's own, and that before the one that came with a link.
pub struct Shown {
    pub report: Option<PtrRc<Report>>,
    is_claim: bool,
    /// How the job is getting on.
    pub status: Html,
    /// Takes what the page finds out by itself: a verification in the browser, or a diff of headers.
    pub tell: Callback<Option<PtrRc<Report>>>,
    pub was_told: bool,
}

#[hook]
pub fn use_shown(subject: &PtrRc<Subject>, sent: Option<&Sent>) -> Shown {
    let view = use_router().view;
    let belongs = |report: &PtrRc<Report>| view.tab.takes(report.kind());
    let followed = use_job(view.followed())
        .filter(|heard| heard.as_ref().map_or(true, |followed| view.tab.takes(followed.job.kind)));
    let of_job = followed.clone().and_then(|followed| followed.ok()?.report);
    let is_stale = *use_memo((of_job.clone(), subject.clone()), |(report, subject)| {
        report.as_ref().is_some_and(|report| !report.is_about(subject))
    });
    let (verified, compared) = (use_state_eq(|| None::<PtrRc<Report>>), use_state_eq(|| None));
    let own = if view.tab == Tab::Diff { compared } else { verified };
    let found = of_job.filter(|_| !is_stale).or((*own).clone().filter(belongs));
    let status = html! {
        <>
            <JobStatus {followed} />
            if is_stale {
                <p class="card verdict doubtful" role="alert">
                    { "This job's result is not shown: it is of another source, or the manifest has changed since." }
                </p>
            }
        </>
    };
    Shown {
        is_claim: found.is_none(),
        report: found.or(sent.and_then(|sent| sent.report.clone()).filter(belongs)),
        status,
        was_told: own.is_some(),
        tell: use_callback(own.setter(), |report, own| own.set(report)),
    }
}

impl Shown {
    /// Its verdict, with all its tables.
    pub fn in_full(&self) -> Option<Html> {
        self.report.clone().map(|report| html! { <ReportView {report} is_claim={self.is_claim} /> })
    }

    /// For a page that shows the result of each file in a table of its own.
    pub fn in_brief(&self) -> Option<Html> {
        self.report.clone().map(|report| html! { <ReportView {report} is_claim={self.is_claim} is_brief=true /> })
    }
}

pub fn shareable(subject: &Subject, report: Option<&Report>, view: &View, sent: Option<&Sent>) -> Shareable {
    let name = subject.name.clone();
    let is_in_detail = !view.tensor.is_empty() && sent.is_none();
    let shared = match (report, subject.document(), sent) {
        (Some(report), document, _) if !is_in_detail => Shared::of_report(report.clone(), document),
        (_, _, Some(sent)) => (*sent.shared).clone(),
        (_, Some(document), _) if !is_in_detail => Shared::of_manifest(name, document.text.clone(), page::now()),
        _ => {
            return Shareable::View(View { source: name, ..view.clone().without_jobs() }.without_secrets().into());
        }
    };
    Shareable::Result(shared.into())
}
