//! An issuer's public keys, found by OpenID discovery and kept fresh.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gridmoot_api::client;
use gridmoot_platform::config::read_text;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::JwkSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::{IssuerConfig, Rejection};

const REFRESH_AFTER: Duration = Duration::from_secs(6 * 3600);
const DROP_AFTER: Duration = Duration::from_secs(2 * 86_400);
/// Anyone can send a token with an unknown `kid`, so such tokens may cause only this many requests.
const BETWEEN_FETCHES: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Keys {
    issuer: String,
    discovery: Url,
    http: reqwest::Client,
    /// The keys, and when they were fetched.
    kept: Mutex<Option<(JwkSet, Instant)>>,
    /// Held during a fetch, so that concurrent requests share it.
    last_try: tokio::sync::Mutex<Option<Instant>>,
}

impl Keys {
    pub fn new(config: &IssuerConfig) -> Result<Self> {
        let discovery: Url =
            format!("{}/.well-known/openid-configuration", config.url.trim_end_matches('/')).parse()?;
        let ca = config.ca_file.as_deref().map(read_text).transpose()?;
        let http = client::transport(&discovery, ca.as_ref().map(String::as_bytes))?;
        let http = http.https_only(discovery.scheme() == "https").timeout(FETCH_TIMEOUT).build()?;
        Ok(Self { issuer: config.url.clone(), discovery, http, kept: Mutex::default(), last_try: Default::default() })
    }

    pub async fn find(&self, id: &str) -> Result<DecodingKey, Rejection> {
        if let Ok(key) = self.kept_for(REFRESH_AFTER, id) {
            return Ok(key);
        }
        let mut last_try = self.last_try.lock().await;
        if last_try.is_none_or(|tried| tried.elapsed() >= BETWEEN_FETCHES) {
            *last_try = Some(Instant::now());
            match self.fetch().await {
                Ok(keys) => *self.kept.lock().expect("no holder panics") = Some((keys, Instant::now())),
                Err(error) => tracing::warn!(issuer = self.issuer, "cannot fetch the issuer's keys: {error:#}"),
            }
        }
        self.kept_for(DROP_AFTER, id)
    }

    fn kept_for(&self, longest: Duration, id: &str) -> Result<DecodingKey, Rejection> {
        let kept = self.kept.lock().expect("no holder panics");
        let (keys, _) = kept.as_ref().filter(|(_, at)| at.elapsed() < longest).ok_or(Rejection::KeysUnavailable)?;
        Ok(DecodingKey::from_jwk(keys.find(id).ok_or(Rejection::UnknownKey)?)?)
    }

    async fn fetch(&self) -> Result<JwkSet> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: Url,
        }
        let metadata: Metadata = self.get(self.discovery.clone()).await?;
        ensure!(metadata.issuer == self.issuer, "it calls itself {}", metadata.issuer);
        self.get(metadata.jwks_uri).await
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T> {
        Ok(self.http.get(url).send().await?.error_for_status()?.json().await?)
    }
}
