//! Listens, with or without TLS.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use polder_jobs::files::{check_owner, make_private, try_lock};
use polder_jobs::{Error, ErrorKind, JobService, OnFile, Result, refuse};
use rustix::net::sockopt;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::caller::Allowances;
use crate::kerberos::Kerberos;
use crate::sessions::Sessions;
use crate::{PortalConfig, Tokens, json, monitor, routes};

const MAX_CONNECTIONS: usize = 4096;
/// Each connection may buffer this much before it has signed in. Active Directory's largest
/// Kerberos ticket takes 64 KiB.
const MAX_HEADER_BYTES: usize = 96 << 10;
/// For the TLS handshake, and for each request's headers.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that has vanished, or stopped reading, is dropped after this.
const SILENCE: Duration = Duration::from_secs(300);
/// The schedd takes one at a time, and more would only run into their deadlines.
const SUBMISSIONS_AT_ONCE: usize = 4;

/// What every request can reach.
pub(crate) struct Shared {
    pub config: PortalConfig,
    pub state_dir: PathBuf,
    pub service: JobService,
    pub tokens: Tokens,
    pub sessions: Sessions,
    pub kerberos: Option<Kerberos>,
    pub allowances: Allowances,
    pub submissions: Arc<Semaphore>,
    /// What large requests have left of their budget.
    pub memory_mib: Arc<Semaphore>,
}

/// A portal that has its port, but answers nothing yet.
pub struct Portal {
    pub url: String,
    config: PortalConfig,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    kerberos: Option<Kerberos>,
    state_dir: PathBuf,
    _lock: File,
}

fn failed(cause: impl ToString) -> Error {
    ErrorKind::Failed.saying(cause.to_string())
}

impl Portal {
    pub fn open(config: PortalConfig, state_dir: &Path) -> Result<Self> {
        config.validate().map_err(|mistake| ErrorKind::Invalid.saying(mistake.message))?;
        let tls = config
            .certificate_file
            .as_deref()
            .zip(config.key_file.as_deref())
            .map(tls)
            .transpose()?;
        let kerberos = config.keytab_file.as_deref().map(kerberos).transpose()?;
        check_owner(state_dir)?;
        make_private(state_dir)?;
        let Some(_lock) = try_lock(&state_dir.join("portal.lock"))? else {
            refuse!(Conflict, "another portal is using {}; stop it first", state_dir.display());
        };
        let listener = TcpListener::bind(config.listen).map_err(|error| {
            failed(format!(
                "cannot listen on {}: {error}; choose another with --listen",
                config.listen
            ))
        })?;
        let (scheme, port) = (
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr().map_err(failed)?.port(),
        );
        let url = config.url.clone().unwrap_or_else(|| format!("{scheme}://localhost:{port}"));
        let (url, state_dir) = (url.trim_end_matches('/').to_owned(), state_dir.to_owned());
        Ok(Self { url, config, listener, tls, kerberos, state_dir, _lock })
    }

    /// Runs until the process ends. It may be killed at any moment.
    pub fn serve(self, service: JobService) -> Result<()> {
        // Each waiting request has a thread, and each thread's first allocations would take 2 MB pages.
        let _ = rustix::thread::disable_transparent_huge_pages(true);
        let mut files = getrlimit(Resource::Nofile);
        files.current =
            files.current.max(files.maximum.map(|most| most.min(4 * MAX_CONNECTIONS as u64)));
        let _ = setrlimit(Resource::Nofile, files);
        let Self { config, listener, tls, kerberos, state_dir, _lock, .. } = self;
        let shared = Arc::new(Shared {
            tokens: Tokens::new(&state_dir),
            config,
            state_dir,
            service,
            kerberos,
            sessions: Sessions::default(),
            allowances: Allowances::default(),
            submissions: Arc::new(Semaphore::new(SUBMISSIONS_AT_ONCE)),
            memory_mib: Arc::new(Semaphore::new(json::BUDGET_MIB as usize)),
        });
        let router = routes::router(shared.clone());
        std::thread::spawn(move || monitor::tend_for_ever(&shared.service));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime =
            runtime.enable_all().max_blocking_threads(MAX_CONNECTIONS).build().map_err(failed)?;
        runtime.block_on(accept(listener, tls, router)).map_err(failed)
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
) -> std::io::Result<()> {
    listener.set_nonblocking(true)?;
    rustix::net::listen(&listener, MAX_CONNECTIONS as i32)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await;
        let Ok((stream, _)) =
            listener.accept().await.inspect_err(|error| tracing::warn!("{error}"))
        else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let _ = sockopt::set_socket_keepalive(&stream, true);
        let _ = sockopt::set_tcp_keepidle(&stream, SILENCE / 5);
        let _ = sockopt::set_tcp_user_timeout(&stream, SILENCE.as_millis() as u32);
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return converse(stream, router).await };
            if let Ok(Ok(stream)) = timeout(GREETING_TIMEOUT, tls.accept(stream)).await {
                converse(stream, router).await;
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT);
    http.max_buf_size(MAX_HEADER_BYTES);
    // A connection that breaks is the client's to notice.
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}

fn tls((certificate, key): (&Path, &Path)) -> Result<TlsAcceptor> {
    let unreadable =
        |path: &Path, error| failed(format!("cannot read {} as PEM: {error}", path.display()));
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| unreadable(certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let versions = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = versions
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let config = config.map_err(|error| {
        failed(format!("portal.certificate_file and portal.key_file do not work together: {error}"))
    })?;
    Ok(Arc::new(config).into())
}

fn kerberos(keytab: &Path) -> Result<Kerberos> {
    File::open(keytab).on_file("read", keytab)?;
    let kerberos = Kerberos::load()
        .map_err(|cause| failed(format!("{cause}; install it, or leave out portal.keytab_file")))?;
    kerberos.use_keytab(keytab).map_err(failed).map(|()| kerberos)
}
