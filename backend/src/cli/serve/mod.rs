//! `shardlens serve`.

mod offer;
mod visit;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use shardlens_engine::system::{self, io_error};
use shardlens_engine::{Access, Engine, Job};
use shardlens_shared::VERSION;
use shardlens_shared::api::Session;
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;
use shardlens_shared::view::ViewState;
use tokio::net::TcpListener;
use url::Url;

pub use offer::Offer;

use super::Output;
use super::engine::{Device, EngineOptions};
use super::input::Places;
use crate::server::{self, Guard, JobSettings, LargeAnswers, Logging, Previews, Server};

pub const USUAL_PORT: u16 = 7420;

/// How long open requests and jobs get to end, once the server is told to stop.
const CLOSING: Duration = Duration::from_secs(3);

const EXAMPLES: &str = "\
Examples:
  shardlens serve conversion-report.json
  shardlens serve /scratch/models --port 0 --no-open";

/// Start the viewer. The first line printed is its address
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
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
        self.server.serve(out, Offer::new(self.sources, self.allow, self.places.into()).await?).await
    }
}

#[derive(clap::Args)]
pub struct ServerOptions {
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
    /// Close a connection on which nothing has moved for this long
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    idle_timeout: NonZeroU32,
    /// Where shared links point [default: this server]
    #[arg(long, value_name = "URL", env = "SHARDLENS_VIEWER_URL")]
    viewer_url: Option<Url>,
    /// An option for sbatch in the viewer's Slurm jobs, such as --sbatch=--qos=low; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    #[command(flatten)]
    engine: EngineOptions,
    /// Where previews and scans decode
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    #[command(flatten)]
    logging: Logging,
}

fn base_path(text: &str) -> Result<String, Infallible> {
    Ok(text.split('/').filter(|part| !part.is_empty()).map(|part| format!("/{part}")).collect())
}

impl ServerOptions {
    pub async fn serve(self, out: &mut Output, offer: Offer) -> Result<Status> {
        let (listener, guard) = (self.listen().await?, self.guard()?);
        let url = self.url(listener.local_addr()?, &guard.token, offer.sources.first())?;
        let server = self.server(offer, guard)?;
        let engine = server.engine.clone();
        self.logging.start();

        let stopped = crate::interrupted().shared();
        self.announce(out, &url, &engine.config().state_dir);
        let idle = Duration::from_secs(self.idle_timeout.get().into());
        let serving = tokio::spawn(server::serve(listener, server.router(), idle, stopped.clone()));
        stopped.await;
        let stopping = tokio::task::spawn_blocking(move || interrupt_jobs(&engine));
        _ = tokio::time::timeout(CLOSING, async { tokio::join!(serving, stopping) }).await;
        Ok(Status::Passed)
    }

    fn server(&self, offer: Offer, guard: Guard) -> Result<Server> {
        let mut options = self.engine;
        options.device = self.device;
        let mut config = options.config()?;
        config.access = Access::Confined(offer.confinement(&self.allow_host)?);
        let session = Session {
            version: VERSION.to_owned(),
            sources: offer.sources.iter().map(Location::address).collect(),
            folders: offer.folders(),
            placement: offer.placement,
            hub_endpoint: config.hub_endpoint().to_string(),
            viewer_url: self.viewer_url.as_ref().map(Url::to_string),
            slurm: which::which("sbatch").is_ok(),
        };
        Ok(Server {
            engine: Engine::new(config)?,
            session,
            guard,
            jobs: JobSettings::new(self.sbatch.clone()),
            previews: Previews::new(),
            large_answers: LargeAnswers::default(),
            base_path: self.base_path.clone(),
        })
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
        let token = system::variable("SHARDLENS_TOKEN").unwrap_or_else(system::random_hex::<24>);
        ensure!(token.len() >= 16, "SHARDLENS_TOKEN must have at least 16 characters");
        let is_public = !self.host.is_loopback();
        let names = self.public_host.iter().cloned().chain(is_public.then(system::host_name)).collect();
        Ok(Guard { token, names, is_public })
    }

    fn url(&self, address: SocketAddr, token: &str, first: Option<&Location>) -> Result<Url> {
        let authority = if self.host.is_unspecified() {
            format!("{}:{}", system::host_name(), address.port())
        } else {
            address.to_string()
        };
        let mut url = Url::parse_with_params(&format!("http://{authority}{}/", self.base_path), [("token", token)])?;
        url.set_fragment(
            first.map(|at| ViewState::of_source(at.address()).fragment()).as_deref().map(|fragment| &fragment[1..]),
        );
        Ok(url)
    }

    fn announce(&self, out: &mut Output, url: &Url, state_dir: &Path) {
        if out.is_json {
            out.answer(&[], serde_json::json!({ "url": url.as_str() }));
        } else {
            out.line(url);
        }
        out.flush();
        self.logging.tell("the viewer is at that address; Ctrl-C stops it");
        if let Some(tunnel) = url.port_or_known_default().and_then(visit::tunnel) {
            self.logging.tell(&format!("to reach it from your own machine, run there: {tunnel}"));
        }
        if !self.no_open
            && let Err(error) = visit::open_browser(url, state_dir)
        {
            self.logging.tell(&format!("no browser was opened: {error:#}"));
        }
    }
}

/// Stops every job so that it can be resumed, and waits until each has recorded that.
fn interrupt_jobs(engine: &Engine) {
    engine.active_jobs().iter().for_each(Job::interrupt);
    while !engine.active_jobs().is_empty() {
        std::thread::sleep(Duration::from_millis(20));
    }
}
