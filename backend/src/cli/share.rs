//! The ways in which a result leaves a command, and the commands `share` and `reports`.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde_json::json;
use shardlens_engine::system;
use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::redact::{self, Choices};
use shardlens_shared::share::{Bundle, NoVerdict, Outgoing, who_can_open};
use shardlens_shared::source::Location;
use shardlens_shared::table::{Export, Table};
use shardlens_shared::verdict::{Finding, Status, Verdict};
use shardlens_shared::view::ViewState;
use url::Url;

use super::Output;
use super::destination::{Guard, OutputFile};
use super::history::find_job;

const NEEDS_SERVER: &str =
    " A saved report opens only where `shardlens serve` has this state folder; for a static viewer, use --link.";

fn table_format(file: &OutputFile) -> Result<Export, &'static str> {
    file.path.to_string_lossy().rsplit('.').next().unwrap_or_default().parse()
}

fn table_file(path: &str) -> Result<OutputFile, &'static str> {
    let file = OutputFile::from(OsString::from(path));
    table_format(&file).map(|_| file)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sharing")]
pub struct Sharing {
    /// Print a link that holds the whole result
    #[arg(long)]
    link: bool,
    /// Keep the result under an unguessable address, which `serve` opens without its token
    #[arg(long)]
    save: bool,
    /// Write the result as one HTML file that opens offline
    #[arg(long, value_name = "FILE")]
    html: Option<OutputFile>,
    /// Write a summary in Markdown, for a pull request or a model card
    #[arg(long, value_name = "FILE")]
    markdown: Option<OutputFile>,
    /// Write the whole result as JSON, which `share` can turn into any of these later
    #[arg(long, value_name = "FILE")]
    bundle: Option<OutputFile>,
    /// Share this free text too: a field that was left out, `quotes`, `document` or `all`; may be repeated
    #[arg(long, value_name = "FIELD")]
    include: Vec<String>,
    /// Leave the folders of absolute paths out of what is shared
    #[arg(long)]
    strip_paths: bool,
    /// The viewer that addresses point to; alone, it implies --link [default: http://127.0.0.1:7420/]
    #[arg(long, value_name = "URL")]
    viewer_url: Option<Url>,
    /// Write the whole table to a .csv, .json or .md file
    #[arg(long, value_name = "FILE", value_parser = table_file)]
    table: Option<OutputFile>,
}

/// The addresses under which a result was shared, and what was taken out of it first.
#[derive(Default, Serialize)]
pub struct Addresses {
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    saved: Option<String>,
    /// Who can open them.
    #[serde(skip_serializing_if = "Option::is_none")]
    audience: Option<String>,
    /// The fields of free text that `--include` can add.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
    /// Those in words, and then the secrets and folders that were taken out of the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    redacted: Vec<String>,
}

/// The fields of two JSON objects as one.
#[derive(Serialize)]
pub struct Joined<A, B> {
    #[serde(flatten)]
    pub first: A,
    #[serde(flatten)]
    pub second: B,
}

impl Addresses {
    /// Ends a command's output: with `answer` as JSON, or else with the `verdict` that it holds. Then these follow.
    pub fn conclude(&self, out: &mut Output, answer: impl Serialize, verdict: &Verdict, summary: &str) -> Status {
        if out.is_json {
            out.json(&Joined { first: answer, second: self });
        } else {
            out.conclusion(verdict, summary);
            self.print(out);
        }
        verdict.status()
    }

    /// The remarks go to standard error, so that the addresses stay the last lines of the output.
    pub fn print(&self, out: &mut Output) {
        self.link.iter().chain(&self.saved).for_each(|address| out.line(address));
        out.flush();
        self.audience.iter().for_each(crate::say);
        if !self.left_out.is_empty() {
            crate::say(format!("free text is left out: {}. --include FIELD adds one", first_few(&self.left_out)));
        }
        if let removed @ [_, ..] = &self.redacted[self.left_out.len()..] {
            crate::say(format!("removed before sharing: {}", first_few(removed)));
        }
    }
}

fn first_few(all: &[String]) -> String {
    const MOST_LISTED: usize = 20;
    let listed: Vec<_> = all.iter().take(MOST_LISTED).map(|text| human::clip(text, 200)).collect();
    match all.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more, which --json lists", listed.join(", ")),
    }
}

impl Sharing {
    /// `None` for a command that does not take these options.
    pub fn from_arguments(arguments: &clap::ArgMatches) -> Option<Self> {
        arguments.try_contains_id("markdown").ok()?;
        clap::FromArgMatches::from_arg_matches(arguments).ok()
    }

    fn wants_link(&self) -> bool {
        self.link || self.viewer_url.is_some() && !self.save
    }

    /// Whether it prints an address on standard output.
    pub fn gives_address(&self) -> bool {
        self.wants_link() || self.save
    }

    /// Whether anything but a table is asked for.
    fn wants_whole_result(&self) -> bool {
        self.gives_address() || [&self.html, &self.markdown, &self.bundle].iter().any(|file| file.is_some())
    }

    fn choices(&self) -> Choices {
        Choices { include: self.include.clone(), strip_paths: self.strip_paths }
    }

    /// Does all that was asked. A failure comes back as a finding, and loses neither the rest nor the result.
    pub async fn share(&self, guard: &Guard, bundle: impl Future<Output = Bundle>) -> (Addresses, Vec<Finding>) {
        let mut addresses = Addresses::default();
        if !self.wants_whole_result() && self.table.is_none() {
            return (addresses, Vec::new());
        }
        let outgoing = Outgoing::new(bundle.await, &self.choices());
        let mut results = Vec::new();
        if self.wants_link() {
            results.push(self.link_to(&outgoing).map(|link| addresses.link = Some(link)));
        }
        if self.save {
            results.push(self.save(&outgoing).map(|address| addresses.saved = Some(address)));
        }
        results.extend(self.table.iter().map(|file| write_table(guard, file, &outgoing.table())));
        results.extend(self.html.iter().map(|file| write(guard, file, &outgoing.html())));
        results.extend(self.markdown.iter().map(|file| write(guard, file, &outgoing.markdown())));
        results.extend(self.bundle.iter().map(|file| write(guard, file, &serde_json::to_string(&outgoing)?)));

        if addresses.link.is_some() || addresses.saved.is_some() {
            let viewer = if addresses.link.is_some() { self.viewer() } else { self.server() };
            let of_saved = if addresses.saved.is_some() { NEEDS_SERVER } else { "" };
            addresses.audience =
                Some(format!("{} --viewer-url sets where it points.{of_saved}", who_can_open(&viewer)));
        }
        // Tables and summaries show no fields, so of those only the quotations are missed.
        let shows_fields = self.gives_address() || self.html.is_some() || self.bundle.is_some();
        for text in outgoing.left_out().filter(|text| shows_fields || text.field == redact::QUOTES) {
            addresses.left_out.push(text.field.clone());
            addresses.redacted.push(text.description());
        }
        addresses.redacted.extend_from_slice(&outgoing.removed);
        for field in self.include.iter().filter(|field| *field != redact::ALL) {
            if outgoing.free_text.iter().all(|text| text.field != *field) {
                crate::say(format!("--include {field} adds nothing, as no free text has that name"));
            }
        }
        let failures = results.into_iter().filter_map(Result::err);
        (addresses, failures.map(|error| Finding::unusable(format!("{error:#}"))).collect())
    }

    /// A CI step publishes these files whatever happens, so no earlier pass may stay in them.
    pub fn write_failure(&self, guard: &Guard, cause: &str) {
        let failure = NoVerdict::new(cause, &self.choices());
        let mut results = Vec::new();
        results.extend(self.table.iter().map(|file| write_table(guard, file, &failure.table())));
        results.extend(self.html.iter().map(|file| write(guard, file, &failure.html())));
        results.extend(self.markdown.iter().map(|file| write(guard, file, &failure.markdown())));
        results.extend(self.bundle.iter().map(|file| write(guard, file, &serde_json::to_string(&failure)?)));
        let errors = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}"));
        errors.filter(|error| error != cause).for_each(crate::say);
    }

    fn link_to(&self, outgoing: &Outgoing) -> Result<String> {
        let packed = outgoing.pack().map_err(|error| anyhow!("{error}; use --save or --html FILE instead"))?;
        Ok(ViewState { packed, ..ViewState::default() }.at(&self.viewer()))
    }

    fn save(&self, outgoing: &Outgoing) -> Result<String> {
        let saved = super::engine()?.saved_reports().save(outgoing)?;
        Ok(ViewState { saved: saved.id, ..ViewState::default() }.at(&self.server()))
    }

    /// Only a server can open a saved report, and none has the address of a file.
    fn server(&self) -> Url {
        Some(self.viewer()).filter(|viewer| !viewer.path().ends_with(".html")).unwrap_or_else(usual_server)
    }

    fn viewer(&self) -> Url {
        let of_environment = || system::variable("SHARDLENS_VIEWER_URL")?.parse().ok();
        self.viewer_url.clone().or_else(of_environment).unwrap_or_else(usual_server)
    }
}

fn usual_server() -> Url {
    format!("http://127.0.0.1:{}/", super::serve::USUAL_PORT).parse().expect("the address is valid")
}

fn write(guard: &Guard, file: &OutputFile, text: &str) -> Result<()> {
    guard.open(file)?.write(text.as_bytes())
}

fn write_table(guard: &Guard, file: &OutputFile, table: &Table) -> Result<()> {
    write(guard, file, &table.export(table_format(file).map_err(anyhow::Error::msg)?))
}

/// Share the result of a finished job, or one that was kept with --bundle
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens share 20260114-093005-4127be01c --html report.html --strip-paths")]
pub struct Share {
    /// An id from `shardlens jobs`, or a file that --bundle wrote
    job: Location,
    #[command(flatten)]
    sharing: Sharing,
}

impl Share {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        let name = self.job.to_string();
        let bundle = if Path::new(&name).is_file() { read_bundle(&name)? } else { job_bundle(&name).await? };
        self.sharing.link |= !self.sharing.wants_whole_result() && self.sharing.table.is_none();
        let (addresses, failures) = self.sharing.share(&out.guard, async { bundle }).await;
        if out.is_json {
            out.answer(&failures, addresses);
        } else {
            addresses.print(out);
            failures.iter().for_each(|failure| crate::say(&failure.message));
        }
        Ok(Status::allowed_by(&failures))
    }
}

async fn job_bundle(id: &str) -> Result<Bundle> {
    let engine = super::engine()?;
    let job = find_job(&engine, id)?;
    let report = job.report()?.with_context(|| format!("job {id} has no result: it is {}", job.state().label()))?;
    Ok(Bundle::of_job(engine.source(), &job.request().task, report).await)
}

fn read_bundle(path: &str) -> Result<Bundle> {
    let bytes = std::fs::read(path).map_err(system::io_error).context(path.to_owned())?;
    if let Ok(failure) = serde_json::from_slice::<NoVerdict>(&bytes) {
        bail!("{path} holds no result: {}", failure.cause());
    }
    serde_json::from_slice(&bytes).with_context(|| format!("{path} is no file that --bundle wrote"))
}

/// List the saved reports, or revoke one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens reports --revoke 4f0c9a51d2e87b36a1c05e9d7f3b2a68")]
pub struct Reports {
    /// Delete the report with this id or address, so that it no longer opens
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
}

impl Reports {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        let reports = super::engine()?.saved_reports();
        if let Some(typed) = &self.revoke {
            let id = &typed.split_once('#').map_or(typed.clone(), |(_, fragment)| ViewState::parse(fragment).saved);
            reports.revoke(id)?.with_context(|| format!("there is no saved report {id}"))?;
        }
        let all = reports.list();
        if out.is_json {
            out.answer(&[], json!({ "reports": all }));
        } else if all.is_empty() {
            out.line("There are no saved reports.");
        } else {
            out.table(&Saved::table(&all));
        }
        Ok(Status::Passed)
    }
}
