//! The read-only HTTP endpoint: `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::event::{Event, EventSender};
use super::metrics;
use crate::text::printable;

/// These two limits keep idle or slow clients from using up the process's file descriptors.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_LIFETIME: Duration = Duration::from_secs(5);

pub(super) async fn serve(listener: TcpListener, events: EventSender) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let events = events.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| respond(request, &events));
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            let _clients_fault = timeout(CONNECTION_LIFETIME, connection).await;
            drop(permit);
        });
    }
}

async fn respond(request: Request<Incoming>, events: &EventSender) -> Result<Response<String>, Infallible> {
    let path = request.uri().path();
    let (code, body) = if !matches!(*request.method(), Method::GET | Method::HEAD) {
        (StatusCode::METHOD_NOT_ALLOWED, "this endpoint is read-only\n".to_owned())
    } else if !matches!(path, "/metrics" | "/healthz") {
        (StatusCode::NOT_FOUND, "there are /metrics and /healthz\n".to_owned())
    } else {
        match events.ask(Event::Status).await {
            None => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".to_owned()),
            Some(status) if path == "/metrics" => (StatusCode::OK, metrics::render(&status)),
            Some(status) if status.problems.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
            Some(status) => {
                (StatusCode::SERVICE_UNAVAILABLE, status.problems.iter().map(|it| printable(it) + "\n").collect())
            }
        }
    };
    let response = Response::builder().status(code).header(ALLOW, "GET, HEAD");
    Ok(response.header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8").body(body).expect("fixed headers"))
}
