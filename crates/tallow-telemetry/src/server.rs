//! The endpoint that Prometheus scrapes: hyper, on one thread.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;

use crate::{Error, Sampler};

/// Past this, a new connection closes the oldest, so idle clients cannot lock others out.
const MAX_CONNECTIONS: usize = 128;
/// Prometheus sends about 400 bytes. A browser's cookies may add a few thousand.
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// How long a request may take to arrive.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(10);
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Answers `GET /metrics` from a sampler's latest readings, until it is dropped.
///
/// It speaks plain HTTP and asks for no password: keep it on loopback or a trusted network.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    /// Dropping the sender ends the thread.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Listens on `address`, where port 0 lets the system choose.
    pub fn start(address: SocketAddr, sampler: Sampler) -> Result<Self, Error> {
        let cannot_listen = |cause| Error::Listen { address, cause };
        let listener = std::net::TcpListener::bind(address).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let runtime = runtime_serving(listener, sampler).map_err(cannot_listen)?;
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new()
            .name("tallow-metrics".into())
            .spawn(move || runtime.block_on(stopped).unwrap_or_default())
            .map_err(|cause| Error::Thread { cause })?;
        Ok(Self { address, running: Some((stop, thread)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// It serves for as long as a thread runs it, and closes every socket when it is dropped.
fn runtime_serving(listener: std::net::TcpListener, sampler: Sampler) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    listener.set_nonblocking(true)?;
    runtime.spawn(accept(TcpListener::from_std(listener)?, sampler));
    Ok(runtime)
}

async fn accept(listener: TcpListener, sampler: Sampler) {
    // The oldest connection is first.
    let mut connections: VecDeque<tokio::task::JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = listener.accept().await;
        connections.retain(|connection| !connection.is_finished());
        // An error most likely means that the process has run out of file descriptors.
        let needs_room = accepted.is_err() || connections.len() == MAX_CONNECTIONS;
        if needs_room && let Some(oldest) = connections.pop_front() {
            oldest.abort();
        }
        match accepted {
            Ok((stream, _)) => connections.push_back(tokio::spawn(serve(stream, sampler.clone()))),
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
        }
        // Open connections get their turn, so that a flood cannot close one before it is read.
        tokio::task::yield_now().await;
    }
}

/// Errors are ignored: each is the client's, and ends only its own connection.
async fn serve(mut stream: TcpStream, sampler: Sampler) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(answer(request.method(), &sampler)))
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .half_close(true)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(&mut stream), service)
        .await;

    // Closing with bytes unread would reset the connection, and the client would lose the answer.
    let _ = stream.shutdown().await;
    let mut nowhere = tokio::io::sink();
    let _ = tokio::time::timeout(REQUEST_TIMEOUT, tokio::io::copy(&mut stream, &mut nowhere)).await;
}

/// Gives the metrics on any path, as zml-smi does.
fn answer(method: &Method, sampler: &Sampler) -> Response<String> {
    let mut response = Response::new(String::new());
    if matches!(*method, Method::GET | Method::HEAD) {
        *response.body_mut() = sampler.snapshot().to_prometheus();
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(PROMETHEUS_TEXT));
    } else {
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    }
    response
}
