//! Accepts connections, and closes those on which nothing happens.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;

/// Serves until `stopped`, and then lets the requests that are under way end. A client may take `idle`
/// to send its next request, or to take more of an answer.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    idle: Duration,
    stopped: impl Future<Output = ()> + Clone + Send + 'static,
) {
    let (mut connections, mut stopping) = (JoinSet::new(), pin!(stopped.clone()));
    loop {
        tokio::select! {
            (stream, _) = Listener::accept(&mut listener) => {
                connections.spawn(serve_one(stream, router.clone(), idle, stopped.clone()));
            }
            Some(_) = connections.join_next() => {}
            () = &mut stopping => break,
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_one(stream: TcpStream, router: Router, idle: Duration, stopped: impl Future<Output = ()>) {
    _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(idle));
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(idle);
    let mut connection =
        pin!(settings.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(router)));
    tokio::select! {
        _ = &mut connection => {}
        () = stopped => {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
