//! Tokens, kept as hashes. Rows are never deleted, so a revoked token cannot come back.

use chrono::{TimeDelta, Utc};
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::admin::{Role, TokenInfo};
use gridmoot_api::name::SiteName;
use gridmoot_platform::database::{Json, json};
use uuid::Uuid;

use super::schema::tokens;
use super::{Connection, Stored};
use crate::auth::Hash;

#[derive(Queryable, Selectable)]
#[diesel(table_name = tokens)]
struct Row {
    id: Uuid,
    bearer: Json<Role>,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    revoked_at: Option<Timestamp>,
}

impl From<Row> for TokenInfo {
    fn from(Row { id, bearer, created_at, expires_at, revoked_at }: Row) -> Self {
        Self { id, bearer: bearer.0, created_at, expires_at, revoked_at }
    }
}

/// Does not change a token that is already stored with this hash.
pub async fn insert(db: &mut Connection, hash: &Hash, bearer: &Role, lifetime: Option<TimeDelta>) -> Stored<TokenInfo> {
    let now = Utc::now();
    let row = (
        tokens::id.eq(Uuid::now_v7()),
        tokens::hash.eq(hash.as_slice()),
        tokens::bearer.eq(json(bearer)),
        tokens::site.eq(bearer.site().map(SiteName::as_str)),
        tokens::created_at.eq(now),
        tokens::expires_at.eq(lifetime.map(|lifetime| now + lifetime)),
    );
    let insert = diesel::insert_into(tokens::table).values(row).on_conflict(tokens::hash);
    let insert = insert.do_update().set(tokens::hash.eq(hash.as_slice()));
    Ok(insert.returning(Row::as_returning()).get_result(db).await?.into())
}

pub async fn by_hash(db: &mut Connection, hash: &Hash) -> Stored<Option<TokenInfo>> {
    let found = tokens::table.filter(tokens::hash.eq(hash.as_slice())).select(Row::as_select());
    Ok(found.first(db).await.optional()?.map(Into::into))
}

/// Locks the row until the transaction ends.
pub async fn by_id(db: &mut Connection, id: Uuid) -> Stored<Option<TokenInfo>> {
    Ok(tokens::table.find(id).select(Row::as_select()).for_update().first(db).await.optional()?.map(Into::into))
}

pub async fn list(db: &mut Connection) -> Stored<Vec<TokenInfo>> {
    let rows = tokens::table.order(tokens::id).select(Row::as_select()).load(db).await?;
    Ok(rows.into_iter().map(Into::into).collect())
}

/// Stores a changed expiry or revocation.
pub async fn update(db: &mut Connection, token: &TokenInfo) -> Stored<()> {
    let ends = (tokens::expires_at.eq(token.expires_at), tokens::revoked_at.eq(token.revoked_at));
    diesel::update(tokens::table.find(token.id)).set(ends).execute(db).await?;
    Ok(())
}

pub async fn revoke_for_site(db: &mut Connection, site: &SiteName) -> Stored<()> {
    let live = tokens::table.filter(tokens::site.eq(site.as_str())).filter(tokens::revoked_at.is_null());
    diesel::update(live).set(tokens::revoked_at.eq(Utc::now())).execute(db).await?;
    Ok(())
}
