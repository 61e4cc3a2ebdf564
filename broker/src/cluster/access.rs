//! Who is calling: an operator, a node, or a job's launcher. Each kind of token opens its own routes and no others.

use std::path::Path;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use chrono::Utc;
use gridmoot_api::Timestamp;
use gridmoot_api::cluster::Holder;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::UserName;
use gridmoot_platform::http::{HttpError, bearer_token};
use gridmoot_platform::{config, secret};
use gridmoot_policy::cluster::NodeIndex;

use super::Cluster;
use super::state::Work;
use super::store::Store;

/// In the state folder.
const FIRST_TOKEN_FILE: &str = "operator.token";
const FIRST_OPERATOR: &str = "owner";

/// What a token is good for.
#[derive(Clone)]
pub struct Grant {
    pub holder: Holder,
    pub expires_at: Option<Timestamp>,
}

/// Whoever owns the state folder is the first operator. Removing the file replaces its token at the next start.
pub async fn write_first_token(store: &Store, dir: &Path) -> anyhow::Result<()> {
    let file = dir.join(FIRST_TOKEN_FILE);
    if !file.exists() {
        let (token, holder) = (secret::generate(), Holder::Operator(FIRST_OPERATOR.parse()?));
        store.save_token(&secret::hash(&token), &Grant { holder, expires_at: None }).await?;
        config::write_secret(&file, &token)?;
        tracing::info!("the first operator's token is in {}", file.display());
    }
    Ok(())
}

/// It follows from the attempt's seal without revealing it, so it is never stored, and ends with the attempt.
pub fn launch_token(work: &Work) -> String {
    format!("{}.{}", work.batch.attempt, hex::encode(secret::hash(&work.ticket.seal.to_string())))
}

impl Cluster {
    pub(super) fn operator(&self, request: &HttpRequest) -> Result<UserName, HttpError> {
        match self.holder(request)? {
            Holder::Operator(name) => Ok(name),
            Holder::Node(_) => Err(HttpError::new(StatusCode::FORBIDDEN, "this needs an operator's token")),
        }
    }

    pub(super) fn node(&self, request: &HttpRequest) -> Result<NodeIndex, HttpError> {
        match self.holder(request)? {
            Holder::Node(name) => self.state().index_of(&name),
            Holder::Operator(_) => Err(HttpError::new(StatusCode::FORBIDDEN, "this needs a node's token")),
        }
    }

    pub(super) fn launching_job(&self, request: &HttpRequest) -> Result<AttemptId, HttpError> {
        let token = self.token(request)?;
        let attempt = token.split_once('.').and_then(|(tag, _)| tag.parse().ok()).ok_or_else(unknown_token)?;
        // Comparing hashes takes a time that says nothing of the token.
        let is_its_token = |work: &Work| secret::hash(&launch_token(work)) == secret::hash(token);
        self.state().work.get(&attempt).is_some_and(is_its_token).then_some(attempt).ok_or_else(unknown_token)
    }

    fn holder(&self, request: &HttpRequest) -> Result<Holder, HttpError> {
        let hash = secret::hash(self.token(request)?);
        let grant = self.state().tokens.get(&hash).cloned();
        let is_current = |grant: &Grant| grant.expires_at.is_none_or(|at| at > Utc::now());
        grant.filter(is_current).map(|grant| grant.holder).ok_or_else(unknown_token)
    }

    fn token<'a>(&self, request: &'a HttpRequest) -> Result<&'a str, HttpError> {
        if self.state().unresumed.is_some() {
            return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the site broker is starting"));
        }
        bearer_token(request)
    }
}

fn unknown_token() -> HttpError {
    HttpError::new(StatusCode::UNAUTHORIZED, "the token is unknown to this site, has expired or was revoked")
}
