//! An operator's calls to a site broker's cluster listener.

use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::client::{Client, ClientError, receive, send};

impl Client {
    /// Reads what is at `path` under `/v1/cluster`.
    pub async fn cluster_get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, ClientError> {
        receive(self.request(Method::GET, &[&["v1", "cluster"], path].concat())).await
    }

    /// It has no time-out of its own, as the broker bounds how long it waits for nodes.
    pub async fn cluster_post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        Ok(send(self.request(Method::POST, &["v1", "cluster", route]).json(body)).await?.json().await?)
    }
}
