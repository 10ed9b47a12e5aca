//! Accepts connections, on threads that the loop never waits for.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::access::Connection;
use crate::{Board, routes};

/// The loop needs file descriptors too, and a process usually has 1,024.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 16 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// It may have to wait for the batch system's answer about a job.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(90);
/// One for pages, and one more while the batch system is being asked.
const WORKERS: usize = 2;

/// Takes the port, and answers nothing yet.
pub fn listen(address: SocketAddr) -> Result<TcpListener, String> {
    TcpListener::bind(address).map_err(|error| {
        format!("the dashboard cannot listen on {address}: {error}; choose another address with --listen")
    })
}

/// Serves until the process ends.
pub fn serve(listener: TcpListener, board: Arc<Board>) -> std::io::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(WORKERS).build()?;
    let is_loopback = listener.local_addr()?.ip().is_loopback();
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let accept = async move {
        loop {
            let place = places.clone().acquire_owned().await;
            let Ok((stream, client)) = listener.accept().await else {
                sleep(Duration::from_secs(1)).await;
                continue;
            };
            let Ok(server) = stream.local_addr() else { continue };
            let router = routes::router(board.clone(), is_loopback, Connection { client, server });
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
            http.max_buf_size(MAX_HEAD_BYTES).keep_alive(false);
            let served =
                http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
            tokio::spawn(async move { (timeout(CONNECTION_TIMEOUT, served).await.is_ok(), place) });
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(accept)).map(drop)
}
