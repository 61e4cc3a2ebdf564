//! Registered VOs.

use chrono::Utc;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::admin::Vo;
use gridmoot_api::name::VoName;
use gridmoot_api::share::Share;
use gridmoot_platform::database::{Json, Parsed, json};

use super::schema::vos;
use super::{Connection, Stored};

#[derive(Queryable, Selectable)]
#[diesel(table_name = vos)]
struct Row {
    name: Parsed<VoName>,
    created_at: Timestamp,
    share: Json<Share>,
}

impl From<Row> for Vo {
    fn from(Row { name, created_at, share }: Row) -> Self {
        Self { name: name.0, created_at, share: share.0 }
    }
}

/// Returns whether the name was free.
pub async fn insert(db: &mut Connection, name: &VoName) -> Stored<bool> {
    let row = (vos::name.eq(name.as_str()), vos::created_at.eq(Utc::now()), vos::share.eq(json(&Share::default())));
    Ok(diesel::insert_into(vos::table).values(row).on_conflict_do_nothing().execute(db).await? == 1)
}

pub async fn set_share(db: &mut Connection, name: &VoName, share: Share) -> Stored<Option<Vo>> {
    let update = diesel::update(vos::table.find(name.as_str())).set(vos::share.eq(json(&share)));
    Ok(update.returning(Row::as_returning()).get_result(db).await.optional()?.map(Into::into))
}

pub async fn exists(db: &mut Connection, name: &VoName) -> Stored<bool> {
    Ok(diesel::select(diesel::dsl::exists(vos::table.find(name.as_str()))).get_result(db).await?)
}

pub async fn list(db: &mut Connection) -> Stored<Vec<Vo>> {
    Ok(vos::table.order(vos::name).select(Row::as_select()).load(db).await?.into_iter().map(Into::into).collect())
}
