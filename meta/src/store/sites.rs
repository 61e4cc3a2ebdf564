//! Registered sites, and where each stands in the sync protocol.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_platform::database::Parsed;
use uuid::Uuid;

use super::schema::sites;
use super::{Connection, Stored};

/// What admins and operators have said of a site.
#[derive(Queryable, Selectable)]
#[diesel(table_name = sites)]
pub struct Registration {
    pub name: Parsed<SiteName>,
    /// Tells a site from an earlier one of the same name.
    pub id: Uuid,
    pub draining: bool,
}

/// What a site has said itself.
#[derive(Queryable, Selectable)]
#[diesel(table_name = sites)]
pub struct Contact {
    pub name: Parsed<SiteName>,
    pub id: Uuid,
    pub stores: Vec<Uuid>,
    pub acknowledged: i64,
    pub last_seen_at: Option<Timestamp>,
    pub summary: Option<String>,
}

impl Contact {
    /// One that cannot be read back counts as none: the site sends another when it next calls.
    pub fn summary(&self) -> Option<Summary> {
        serde_json::from_str(self.summary.as_deref()?).ok()
    }
}

/// Returns whether the name was free.
pub async fn insert(db: &mut Connection, name: &SiteName) -> Stored<bool> {
    let row = (sites::name.eq(name.as_str()), sites::id.eq(Uuid::now_v7()));
    Ok(diesel::insert_into(sites::table).values(row).on_conflict_do_nothing().execute(db).await? == 1)
}

/// Returns whether there was such a site.
pub async fn delete(db: &mut Connection, name: &SiteName) -> Stored<bool> {
    Ok(diesel::delete(sites::table.find(name.as_str())).execute(db).await? == 1)
}

/// Returns whether there is such a site.
pub async fn set_draining(db: &mut Connection, name: &SiteName, draining: bool) -> Stored<bool> {
    Ok(diesel::update(sites::table.find(name.as_str())).set(sites::draining.eq(draining)).execute(db).await? == 1)
}

/// Whether the site exists. If so, it cannot be removed until the transaction ends.
pub async fn pin(db: &mut Connection, name: &SiteName) -> Stored<bool> {
    let site = sites::table.find(name.as_str()).select(sites::id).for_key_share();
    Ok(site.first::<Uuid>(db).await.optional()?.is_some())
}

pub async fn registrations(db: &mut Connection) -> Stored<Vec<Registration>> {
    Ok(sites::table.order(sites::name).select(Registration::as_select()).load(db).await?)
}

pub async fn contacts(db: &mut Connection) -> Stored<Vec<Contact>> {
    Ok(sites::table.order(sites::name).select(Contact::as_select()).load(db).await?)
}
