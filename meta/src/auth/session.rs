//! Sessions, which stand in for a token in a browser. Only the dashboard accepts one, and it cannot be turned back
//! into the token.

use chrono::{TimeDelta, Utc};
use gridmoot_platform::database::Json;
use gridmoot_platform::http::HttpError;

use super::{Action, Hash, Identity, Verified, check_scope, secret, unauthorized, verify_token};
use crate::app::App;
use crate::store::sessions::{self, Grant};

const LIFETIME: TimeDelta = TimeDelta::hours(12);

/// A request that has one among its extensions is checked by it, and not by a token.
#[derive(Clone, Copy)]
pub struct Session(Hash);

impl Session {
    /// The same id from another of this machine's accounts is another session, which does not exist.
    pub fn with_id(id: &str, account: Option<u32>) -> Self {
        Self(secret::hash(&format!("{id} {account:?}")))
    }

    /// Returns the new session's id. The token must be a person's.
    pub async fn open(app: &App, token: &str, account: Option<u32>) -> Result<String, HttpError> {
        let Verified { identity, expires_at, capabilities } = verify_token(app, token).await?;
        identity.scope()?;
        check_scope(&capabilities, Action::Read)?;
        let (id, longest) = (secret::generate(), Utc::now() + LIFETIME);
        let grant = Grant {
            bearer: Json(identity.role.clone()),
            capabilities: Json(capabilities),
            token: identity.token,
            expires_at: expires_at.map_or(longest, |expiry| expiry.min(longest)),
        };
        sessions::insert(&mut *app.database.get().await?, &Self::with_id(&id, account).0, &grant).await?;
        Ok(id)
    }

    pub(super) async fn verify(self, app: &App) -> Result<Verified, HttpError> {
        let grant = sessions::find(&mut *app.database.get().await?, &self.0).await?;
        let Grant { bearer, capabilities, token, expires_at } =
            grant.ok_or_else(|| unauthorized("your session has ended"))?;
        Ok(Verified {
            identity: Identity::new(app, bearer.0, token),
            expires_at: Some(expires_at),
            capabilities: capabilities.0,
        })
    }

    pub async fn close(self, app: &App) -> Result<(), HttpError> {
        Ok(sessions::delete(&mut *app.database.get().await?, &self.0).await?)
    }
}
