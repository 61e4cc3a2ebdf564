//! A typed client for the meta-broker's REST API. This file is the transport; its siblings add the routes.

mod admin;
mod files;
mod jobs;
mod workflows;

use std::time::Duration;

use reqwest::{Certificate, Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use crate::problem::Problem;
use crate::sync::{SyncRequest, SyncResponse};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For calls that answer at once, or after a long poll of at most a minute.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The meta-broker understood the call and said no.
    #[error(transparent)]
    Refused(#[from] Problem),
    /// No answer came, or it was not a meta-broker's.
    #[error("cannot reach the meta-broker")]
    Transport(#[from] reqwest::Error),
    /// The address or the CA certificate is unusable.
    #[error("{0}")]
    Setup(String),
}

impl ClientError {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(problem) => problem.status == 429 || problem.status >= 500,
            Self::Transport(error) => {
                !error.is_builder() && error.status().is_none_or(|status| status.is_server_error())
            }
            Self::Setup(_) => false,
        }
    }
}

/// One token's connection to one meta-broker. Clones share their sockets.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Client {
    /// With `ca_pem`, only that authority is trusted; without, the machine's are.
    pub fn new(base: Url, token: &str, ca_pem: Option<&[u8]>) -> Result<Self, ClientError> {
        Ok(Self { http: transport(&base, ca_pem)?.build()?, base, token: token.trim().to_owned() })
    }

    pub fn url(&self) -> &Url {
        &self.base
    }

    /// The site's side of the sync protocol.
    pub async fn sync(&self, request: &SyncRequest) -> Result<SyncResponse, ClientError> {
        receive(self.request(Method::POST, &["v1", "sync"]).json(request)).await
    }

    /// An authenticated request. Each of `segments` is escaped, so none can reach another route.
    pub fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("http URLs have paths").pop_if_empty().extend(segments);
        self.http.request(method, url).bearer_auth(&self.token)
    }
}

fn keyed(request: RequestBuilder, idempotency_key: Option<&str>) -> RequestBuilder {
    idempotency_key.into_iter().fold(request, |request, key| request.header("Idempotency-Key", key))
}

/// An HTTP client for `base`, which must be https unless it is on this machine.
pub fn transport(base: &Url, ca_pem: Option<&[u8]>) -> Result<reqwest::ClientBuilder, ClientError> {
    let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(base) {
        http = http.no_proxy();
    }
    match (base.scheme(), ca_pem) {
        ("https", None) => Ok(http),
        ("https", Some(pem)) => match Certificate::from_pem_bundle(pem) {
            Ok(authorities) if !authorities.is_empty() => Ok(http.tls_certs_only(authorities)),
            _ => Err(ClientError::Setup("the CA file holds no PEM certificate".into())),
        },
        // Reading the machine's authorities would be most of a short command's time.
        ("http", _) if is_loopback(base) => Ok(http.tls_certs_only([])),
        ("http", _) => Err(ClientError::Setup(format!("{base} would carry credentials in the clear: use https"))),
        _ => Err(ClientError::Setup(format!("{base} must start with https:// or http://"))),
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Sends a request, and turns an error status into its problem document.
pub async fn send(request: RequestBuilder) -> Result<Response, ClientError> {
    let response = request.send().await?;
    match response.error_for_status_ref() {
        Ok(_) => Ok(response),
        Err(error) => Err(response.json::<Problem>().await.map_or(error.into(), ClientError::Refused)),
    }
}

/// Sends a request and reads its JSON answer.
pub async fn receive<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, ClientError> {
    Ok(send(request.timeout(CALL_TIMEOUT)).await?.json().await?)
}
