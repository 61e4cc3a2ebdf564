//! Who is calling. A handler that takes a [`Caller`] runs only for a good token; [`access`] says what each role may do.

mod access;
mod budget;
mod cache;
mod oidc;
mod rate;
mod session;

use std::ops::Deref;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::StatusCode;
use actix_web::{FromRequest, HttpMessage, HttpRequest};
use chrono::Utc;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use gridmoot_api::admin::Role;
use gridmoot_platform::http::{HttpError, bearer_token};
pub use gridmoot_platform::secret::{self, Hash};
use uuid::Uuid;

pub use self::access::Scope;
use self::budget::Budget;
pub use self::cache::TokenCache;
use self::cache::Verified;
use self::oidc::Action;
pub use self::oidc::{Capabilities, IssuerConfig, Issuers};
pub use self::session::Session;
use crate::app::App;
use crate::store;

/// The bearer of a token.
#[derive(Debug)]
pub struct Identity {
    pub role: Role,
    /// Set if Gridmoot issued the token.
    pub token: Option<Uuid>,
    budget: Arc<Budget>,
}

impl Identity {
    fn new(app: &App, role: Role, token: Option<Uuid>) -> Arc<Self> {
        Arc::new(Self { budget: app.tokens.budgets.of(&role, token), role, token })
    }
}

/// The identity behind a request.
#[derive(Clone)]
pub struct Caller(Arc<Identity>);

impl Deref for Caller {
    type Target = Identity;

    fn deref(&self) -> &Identity {
        &self.0
    }
}

impl FromRequest for Caller {
    type Error = HttpError;
    type Future = LocalBoxFuture<'static, Result<Self, HttpError>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        async move { admit(App::of(&request), &request).await }.boxed_local()
    }
}

/// Checks the request's token, and counts the request against its budget.
async fn admit(app: &App, request: &HttpRequest) -> Result<Caller, HttpError> {
    let caller = verify(app, request).await?;
    caller.budget.spend(request, app.config.limits.requests_per_s)?;
    // A site's reads are short, and many at once.
    if request.method().is_safe() && !matches!(caller.role, Role::Site { .. } | Role::Peer { .. }) {
        caller.budget.take_turn(request).await?;
    }
    Ok(caller)
}

/// Checks the request's token. A request that stays open calls this again before it sends more.
pub async fn verify(app: &App, request: &HttpRequest) -> Result<Caller, HttpError> {
    let session = request.extensions().get::<Session>().copied();
    let verified = match session {
        Some(session) => session.verify(app).await?,
        None => verify_token(app, bearer_token(request)?).await?,
    };
    check_scope(&verified.capabilities, Action::of(request))?;
    Ok(Caller(verified.identity))
}

fn check_scope(capabilities: &Capabilities, action: Action) -> Result<(), HttpError> {
    let refusal = || HttpError::new(StatusCode::FORBIDDEN, format!("this needs a token with the scope {action}"));
    if capabilities.allow(action) { Ok(()) } else { Err(refusal()) }
}

async fn verify_token(app: &App, token: &str) -> Result<Verified, HttpError> {
    let hash = secret::hash(token);
    let verified = match app.tokens.get(&hash) {
        Ok(verified) => verified,
        Err(generation) if Issuers::is_jwt(token) => app.tokens.keep(hash, ask_issuer(app, token).await?, generation),
        Err(generation) => app.tokens.keep(hash, look_up(app, &hash).await?, generation),
    };
    if verified.expires_at.is_some_and(|expiry| expiry <= Utc::now()) {
        return Err(unauthorized("the token has expired"));
    }
    Ok(verified)
}

async fn look_up(app: &App, hash: &Hash) -> Result<Verified, HttpError> {
    match store::tokens::by_hash(&mut *app.database.get().await?, hash).await? {
        None => Err(unauthorized("the token is not one of this federation's")),
        Some(token) if token.revoked_at.is_some() => Err(unauthorized("the token has been revoked")),
        Some(token) => Ok(Verified {
            identity: Identity::new(app, token.bearer, Some(token.id)),
            expires_at: token.expires_at,
            capabilities: Capabilities::All,
        }),
    }
}

async fn ask_issuer(app: &App, token: &str) -> Result<Verified, HttpError> {
    let oidc::Bearer { vo, user, capabilities, expires_at } = app.issuers.verify(token).await?;
    if !store::vos::exists(&mut *app.database.get().await?, &vo).await? {
        return Err(HttpError::new(StatusCode::FORBIDDEN, format!("the token's VO, {vo}, is not registered here")));
    }
    Ok(Verified { identity: Identity::new(app, Role::Member { vo, user }, None), expires_at, capabilities })
}

fn unauthorized(detail: &str) -> HttpError {
    HttpError::new(StatusCode::UNAUTHORIZED, detail)
}
