//! Calls to the site broker, each repeated until it is answered.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use gridmoot_api::client::{Client, ClientError, send};
use reqwest::{Method, RequestBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

/// Over a cut link, a call is neither answered nor refused.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(500);

pub struct Uplink {
    client: Client,
    is_failing: AtomicBool,
}

impl Uplink {
    pub fn new(client: Client) -> Self {
        Self { client, is_failing: AtomicBool::new(false) }
    }

    pub fn url(&self) -> &Url {
        self.client.url()
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.client.request(method, &[&["v1", "node"], path].concat())
    }

    /// Fails only if the broker refuses the call.
    pub async fn post<T: DeserializeOwned>(&self, path: &[&str], body: &impl Serialize) -> Result<T> {
        loop {
            let request = self.request(Method::POST, path).json(body).timeout(CALL_TIMEOUT);
            match async { Ok::<T, ClientError>(send(request).await?.json().await?) }.await {
                Ok(answer) => {
                    if self.is_failing.swap(false, Ordering::Relaxed) {
                        tracing::info!("the site broker answers again");
                    }
                    return Ok(answer);
                }
                Err(error) if !error.is_transient() => return Err(explain(error)),
                Err(_) if self.is_failing.swap(true, Ordering::Relaxed) => {}
                Err(error) => tracing::warn!("{:#}; will keep trying", explain(error)),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// The error of a call that went to a site broker.
pub fn explain(error: ClientError) -> anyhow::Error {
    match error {
        ClientError::Transport(cause) => anyhow::Error::new(cause).context("cannot reach the site broker"),
        other => other.into(),
    }
}
