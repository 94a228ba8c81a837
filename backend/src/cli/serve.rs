//! `shardlens serve` and `shardlens demo`.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::serve::ListenerExt;
use shardlens_shared::VERSION;
use shardlens_shared::api::Session;
use shardlens_shared::checkpoint::{Content, Input, Placement, Subject};
use shardlens_shared::finding::Status;
use shardlens_shared::quant::CONFIG_FILES;
use shardlens_shared::source::Location;
use shardlens_shared::view::View;
use tokio::net::TcpListener;
use url::Url;

use super::Output;
use super::input::Places;
use crate::server::{Guard, Logging, Previews, Queue, Server};
use crate::source::{Access, Confinement, Machine, io_error, make_absolute};
use crate::values::Choice;
use crate::work::Options;
use crate::{demo, env, state};

pub const USUAL_PORT: u16 = 7420;

/// How long open requests and jobs get to end, once the server is told to stop.
const CLOSING: Duration = Duration::from_secs(3);

/// Write small example checkpoints, one of them damaged, and open them in the viewer
#[derive(clap::Args)]
pub struct Demo {
    /// Where to write them [default: in the state folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Only write them
    #[arg(long)]
    no_serve: bool,
    #[command(flatten)]
    server: ServerOptions,
}

impl Demo {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let folder = self.dir.unwrap_or_else(|| state::folder().join("demo"));
        let manifests = demo::write(&folder)?;
        let place = |path: &Path| Location::Path(path.to_string_lossy().into_owned());
        let sources: Vec<Location> = manifests.iter().map(|path| place(path)).collect();
        if !self.no_serve {
            return self.server.serve(out, sources, vec![place(&folder)], Placement::default()).await;
        } else if out.is_json {
            out.answer(&[], serde_json::json!({ "manifests": sources }));
        } else {
            sources.iter().for_each(|source| out.line(source.to_string()));
        }
        Ok(Status::Passed)
    }
}

/// Start the viewer. The first line printed is its address
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardlens serve conversion-report.json\n  shardlens serve /scratch/models --port 0 --no-open"
)]
pub struct Serve {
    /// What to serve; a manifest brings its folder. The first is opened
    #[arg(value_name = "SOURCE")]
    sources: Vec<Location>,
    /// Also serve this folder or S3 prefix; may be repeated
    #[arg(long, value_name = "DIR")]
    allow: Vec<Location>,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    server: ServerOptions,
}

impl Serve {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        self.server.serve(out, self.sources, self.allow, self.places.into()).await
    }
}

#[derive(clap::Args)]
struct ServerOptions {
    /// The port; 0 picks one [default: 7420, or any if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on. Beyond loopback, put TLS in front
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// A name under which the server is reached, such as a proxy's; may be repeated
    #[arg(long, value_name = "NAME")]
    public_host: Vec<String>,
    /// The path under which a reverse proxy shows the server, such as /user/NAME/proxy/7420
    #[arg(long, value_name = "PATH", default_value = "", hide_default_value = true, value_parser = base_path)]
    base_path: String,
    /// Also fetch from this HOST or HOST:PORT, beside the Hub; may be repeated
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Where shared links point [default: this server]
    #[arg(long, value_name = "URL", env = "SHARDLENS_VIEWER_URL")]
    viewer_url: Option<Url>,
    /// An option for sbatch in the viewer's Slurm jobs, such as --sbatch=--qos=low; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    #[command(flatten)]
    engine: Options,
    /// Where previews and scans decode
    #[arg(long, value_enum, default_value_t)]
    device: Choice,
    #[command(flatten)]
    logging: Logging,
}

fn base_path(text: &str) -> Result<String, Infallible> {
    Ok(text.split('/').filter(|part| !part.is_empty()).map(|part| format!("/{part}")).collect())
}

impl ServerOptions {
    async fn serve(
        self,
        out: &mut Output,
        mut sources: Vec<Location>,
        mut allowed: Vec<Location>,
        mut placement: Placement,
    ) -> Result<Status> {
        sources.iter_mut().chain(&mut allowed).chain(placement.places()).for_each(make_absolute);
        for source in &sources {
            allowed.extend(brought_by(source).await?);
        }
        let mut confinement = Confinement::default();
        allowed.iter().chain(placement.places().map(|at| &*at)).try_for_each(|at| confinement.allow(at))?;
        self.allow_host.iter().for_each(|host| confinement.allow_host(host));
        let machine = Machine::new(Access::Confined(confinement))?;

        let listener = self.listen().await?;
        let address = listener.local_addr()?;
        let guard = self.guard()?;
        let url = self.url(address, &guard.token, sources.first())?;
        let session = Session {
            version: VERSION.to_owned(),
            sources: sources.iter().map(Location::address).collect(),
            folders: outermost_folders(&allowed),
            placement,
            hub_endpoint: machine.hub_endpoint().to_string(),
            viewer_url: self.viewer_url.as_ref().map(Url::to_string),
            slurm: env::has_program("sbatch"),
        };
        let options = Options { device: self.device, ..self.engine };
        let queue = Queue::new(machine.clone(), options, self.sbatch.clone());
        let (previews, base_path) = (Previews::new(options), self.base_path.clone());
        let router = Server { machine, session, guard, queue: queue.clone(), previews, base_path }.router();
        self.logging.start();

        let stopped = futures::FutureExt::shared(crate::interrupted());
        // Polled once now, so that a signal sent as soon as the address is out is already handled.
        _ = futures::FutureExt::now_or_never(stopped.clone());
        self.announce(out, &url, address);
        let serving = tokio::spawn(
            axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router)
                .with_graceful_shutdown(stopped.clone())
                .into_future(),
        );
        stopped.await;
        _ = tokio::time::timeout(CLOSING, async { tokio::join!(serving, queue.close()) }).await;
        Ok(Status::Passed)
    }

    async fn listen(&self) -> Result<TcpListener> {
        let port = self.port.unwrap_or(USUAL_PORT);
        let listener = match TcpListener::bind((self.host, port)).await {
            Err(_) if self.port.is_none() => TcpListener::bind((self.host, 0)).await,
            result => result,
        };
        listener.map_err(io_error).with_context(|| format!("cannot listen on {}", SocketAddr::new(self.host, port)))
    }

    fn guard(&self) -> Result<Guard> {
        let token = env::text("SHARDLENS_TOKEN").unwrap_or_else(state::random::<24>);
        ensure!(token.len() >= 16, "SHARDLENS_TOKEN must have at least 16 characters");
        let is_public = !self.host.is_loopback();
        let names = self.public_host.iter().cloned().chain(is_public.then(env::host_name)).collect();
        Ok(Guard { token, names, is_public })
    }

    fn url(&self, address: SocketAddr, token: &str, first: Option<&Location>) -> Result<Url> {
        let authority = if self.host.is_unspecified() {
            format!("{}:{}", env::host_name(), address.port())
        } else {
            address.to_string()
        };
        let mut url = Url::parse_with_params(&format!("http://{authority}{}/", self.base_path), [("token", token)])?;
        url.set_fragment(
            first.map(|at| View::of_source(at.address()).fragment()).as_deref().map(|fragment| &fragment[1..]),
        );
        Ok(url)
    }

    fn announce(&self, out: &mut Output, url: &Url, address: SocketAddr) {
        if out.is_json {
            out.answer(&[], serde_json::json!({ "url": url.as_str() }));
        } else {
            out.line(url);
        }
        out.flush();
        let say = |message: String| tracing::info!("{message}");
        say("the viewer is at that address; Ctrl-C stops it".to_owned());
        let (port, here) = (address.port(), env::host_name());
        let tunnel = format!("ssh -N -L {port}:127.0.0.1:{port}");
        if env::text("SLURM_JOB_ID").is_some() {
            let login = env::text("SLURM_SUBMIT_HOST").unwrap_or("LOGIN_NODE".to_owned());
            say(format!("to reach it from your own machine, run there: {tunnel} -J {login} {here}"));
        } else if env::text("SSH_CONNECTION").is_some() {
            say(format!("to reach it from your own machine, run there: {tunnel} {here}"));
        }
        let has_display = cfg!(target_os = "macos") || env::text("DISPLAY").or(env::text("WAYLAND_DISPLAY")).is_some();
        if has_display
            && !self.no_open
            && let Err(error) = open_browser(url)
        {
            say(format!("no browser was opened: {error:#}"));
        }
    }
}

fn outermost_folders(allowed: &[Location]) -> Vec<String> {
    let mut folders: Vec<PathBuf> =
        allowed.iter().map(|at| PathBuf::from(at.address())).filter(|path| path.is_dir()).collect();
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders.iter().map(|folder| folder.display().to_string()).collect()
}

/// What serving `source` takes: a folder itself, weights and their configs, or a manifest's folder.
async fn brought_by(source: &Location) -> Result<Vec<Location>> {
    if let Location::Path(path) = source {
        if std::fs::metadata(path).map_err(io_error).context(path.clone())?.is_dir() {
            return Ok(vec![source.clone()]);
        }
    } else if !matches!(source, Location::S3 { .. }) {
        return Ok(vec![source.clone()]);
    }
    let machine = Machine::new(Access::Everything)?;
    Ok(match Subject::open(&*machine, &Input::At(source.clone()), &Placement::default()).await {
        Ok(Subject { content: Content::Weights, entries, .. }) => entries
            .into_iter()
            .flat_map(|entry| entry.places)
            .chain(CONFIG_FILES.map(|name| source.parent().join(name)))
            .collect(),
        Ok(Subject { content: Content::Document(_), .. }) => vec![source.parent()],
        // The page will say what is wrong with the manifest, and can go on once it is mended.
        Err(_) if matches!(source, Location::Path(_)) => vec![source.parent()],
        _ => vec![source.clone()],
    })
}

/// Goes by way of a private file, since other users can read a command line, token and all.
fn open_browser(url: &Url) -> Result<()> {
    let page = state::folder().join(format!("open-{}.html", url.port().unwrap_or_default()));
    let target = url.as_str().replace('&', "&amp;").replace('"', "&quot;");
    state::write_with(&page, |file| {
        write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={target}">"#)
    })?;
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    Command::new(opener)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .context(opener)?;
    Ok(())
}
