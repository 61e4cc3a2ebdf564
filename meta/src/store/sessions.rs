//! The dashboard's sessions, kept as hashes.

use diesel::prelude::*;
use diesel::sql_types::{self, BigInt, Binary, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::admin::Role;
use gridmoot_platform::database::{Json, json, query, statement};
use uuid::Uuid;

use super::{Connection, Stored};
use crate::auth::{Capabilities, Hash};

/// One more ends the oldest.
const SESSIONS_PER_BEARER: i64 = 100;

/// What a session keeps of the token that opened it.
#[derive(Queryable)]
pub struct Grant {
    pub bearer: Json<Role>,
    pub capabilities: Json<Capabilities>,
    /// Set if Gridmoot issued the token.
    pub token: Option<Uuid>,
    pub expires_at: Timestamp,
}

/// It also deletes the sessions that have expired.
pub async fn insert(db: &mut Connection, hash: &Hash, grant: &Grant) -> Stored<()> {
    statement(
        "WITH ended AS (
             DELETE FROM sessions WHERE expires_at <= now()
                OR hash IN (SELECT hash FROM sessions WHERE bearer = $2 ORDER BY expires_at DESC OFFSET $6)
         )
         INSERT INTO sessions (hash, bearer, capabilities, token, expires_at) VALUES ($1, $2, $3, $4, $5)",
    )
    .bind::<Binary>(hash.as_slice())
    .bind::<Text>(json(&grant.bearer.0))
    .bind::<Text>(json(&grant.capabilities.0))
    .bind::<Nullable<sql_types::Uuid>>(grant.token)
    .bind::<Timestamptz>(grant.expires_at)
    .bind::<BigInt>(SESSIONS_PER_BEARER - 1)
    .execute(db)
    .await?;
    Ok(())
}

/// A session is not found once it has expired, or its token has expired or been revoked.
pub async fn find(db: &mut Connection, hash: &Hash) -> Stored<Option<Grant>> {
    let grant = query::<(Text, Text, Nullable<sql_types::Uuid>, Timestamptz)>(
        "SELECT sessions.bearer, capabilities, token, sessions.expires_at FROM sessions LEFT JOIN tokens ON id = token
         WHERE sessions.hash = $1 AND revoked_at IS NULL AND least(sessions.expires_at, tokens.expires_at) > now()",
    );
    Ok(grant.bind::<Binary>(hash.as_slice()).get_result(db).await.optional()?)
}

pub async fn delete(db: &mut Connection, hash: &Hash) -> Stored<()> {
    statement("DELETE FROM sessions WHERE hash = $1").bind::<Binary>(hash.as_slice()).execute(db).await?;
    Ok(())
}
