//! Everything that one turn of the engine changes, committed by one statement.

use std::sync::Arc;

use anyhow::Result;
use diesel::sql_types::{Array, BigInt, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::sync::{Event, Offer, Report};
use gridmoot_platform::database::{json, statement};
use uuid::Uuid;

use super::Store;

/// The outbox row is the commit's identity: if it is there already, the history is too.
const COMMIT: &str = "
    WITH opened AS (
        INSERT INTO attempts (tag, offer, seal, cluster, started_at)
        SELECT * FROM unnest($1, $2, $3, $4, $5)
        ON CONFLICT (tag) DO UPDATE SET cluster = excluded.cluster, started_at = excluded.started_at
    ), closed AS (
        DELETE FROM attempts WHERE tag = ANY($6)
    ), acknowledged AS (
        DELETE FROM outbox WHERE last_number < $14
    ), posted AS (
        INSERT INTO outbox SELECT $12, $13 WHERE $12 IS NOT NULL ON CONFLICT DO NOTHING RETURNING 1
    )
    INSERT INTO history (tag, job, cluster, started_at, ended_at, report)
    SELECT * FROM unnest($6, $7, $8, $9, $10, $11) WHERE EXISTS (SELECT FROM posted)";

#[derive(Default)]
pub struct Changes {
    /// At most once each, and none that is also closed.
    pub opened: Vec<Opened>,
    pub closed: Vec<Closed>,
    pub events: Vec<Event>,
}

/// An open attempt, new or changed.
#[derive(Clone)]
pub struct Opened {
    pub attempt: AttemptId,
    /// Left out once it is stored.
    pub offer: Option<Arc<Offer>>,
    pub seal: Uuid,
    pub cluster: Option<Arc<str>>,
    pub started_at: Option<Timestamp>,
}

/// An attempt that is over.
#[derive(Clone)]
pub struct Closed {
    pub attempt: AttemptId,
    /// Missing if the attempt was recalled before its offer came.
    pub offer: Option<Arc<Offer>>,
    pub cluster: Option<Arc<str>>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    pub report: Report,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.opened.is_empty() && self.events.is_empty()
    }
}

impl Store {
    pub(super) async fn write(&mut self, changes: &Changes, acknowledged: u64) -> Result<()> {
        let Changes { opened, closed, events } = changes;
        let mut connection = self.connect().await?;
        statement(COMMIT)
            .bind::<Array<Text>>(column(opened, |row| row.attempt.to_string()))
            .bind::<Array<Text>>(column(opened, |row| row.offer.as_ref().map(json).unwrap_or_default()))
            .bind::<Array<diesel::sql_types::Uuid>>(column(opened, |row| row.seal))
            .bind::<Array<Nullable<Text>>>(column(opened, |row| row.cluster.as_deref()))
            .bind::<Array<Nullable<Timestamptz>>>(column(opened, |row| row.started_at))
            .bind::<Array<Text>>(column(closed, |row| row.attempt.to_string()))
            .bind::<Array<Nullable<Text>>>(column(closed, |row| row.offer.as_deref().map(for_history)))
            .bind::<Array<Nullable<Text>>>(column(closed, |row| row.cluster.as_deref()))
            .bind::<Array<Nullable<Timestamptz>>>(column(closed, |row| row.started_at))
            .bind::<Array<Timestamptz>>(column(closed, |row| row.ended_at))
            .bind::<Array<Text>>(column(closed, |row| json(&row.report)))
            .bind::<Nullable<BigInt>>(events.last().map(|event| event.number as i64))
            .bind::<Text>(json(events))
            .bind::<BigInt>(acknowledged as i64)
            .execute(&mut connection)
            .await?;
        self.connection = Some(connection);
        Ok(())
    }
}

fn column<'a, Row, Value>(rows: &'a [Row], field: impl Fn(&'a Row) -> Value) -> Vec<Value> {
    rows.iter().map(field).collect()
}

/// Predictions need only these, and a command or its environment may hold secrets.
fn for_history(offer: &Offer) -> String {
    let JobSpec { resources, app, params, .. } = &offer.spec;
    let spec = JobSpec { resources: *resources, app: app.clone(), params: params.clone(), ..JobSpec::default() };
    json(&Offer { spec, traceparent: None, ..offer.clone() })
}
