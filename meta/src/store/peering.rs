//! What this federation keeps as a site of others: the attempts that it was offered, and its events about them.

use std::collections::BTreeMap;
use std::sync::Arc;

use diesel::sql_types::{self, Array, BigInt, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Event, MAX_MESSAGES};
use gridmoot_platform::database::{Json, Parsed, json, query, statement};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::batch::write;
use super::{Connection, Stored};

/// This federation's place in the sync protocol with one peer.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    pub store: Uuid,
    pub last_event: u64,
}

/// A peer's attempt.
#[derive(Clone, Debug)]
pub struct Guest {
    pub peer: SiteName,
    pub origin: AttemptId,
    /// The job that runs it here, if it was accepted.
    pub job: Option<JobId>,
    pub route: Arc<[FederationId]>,
    pub closed_at: Option<Timestamp>,
}

/// An event on its way to a peer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Letter {
    pub event: Event,
    /// The attempt here whose logs must reach the peer first.
    pub after_logs_of: Option<AttemptId>,
}

/// The part of a batch that concerns peers.
#[derive(Default)]
pub struct Changes {
    pub positions: BTreeMap<SiteName, Position>,
    pub guests: BTreeMap<(SiteName, AttemptId), Guest>,
    pub letters: Vec<(SiteName, Letter)>,
}

impl Changes {
    pub(super) fn rows(&self) -> [usize; 3] {
        [self.positions.len(), self.guests.len(), self.letters.len()]
    }

    pub(super) async fn write(&self, db: &mut Connection) -> Stored<()> {
        let positions = self.positions.iter();
        write(
            db,
            "INSERT INTO peers SELECT * FROM json_populate_recordset(NULL::peers, $1::json)
             ON CONFLICT (name) DO UPDATE SET last_event = excluded.last_event",
            positions.map(|(name, at)| json!({"name": name, "store": at.store, "last_event": at.last_event})),
        )
        .await?;
        write(
            db,
            "INSERT INTO guests SELECT * FROM json_populate_recordset(NULL::guests, $1::json)
             ON CONFLICT (peer, origin_job, origin_number) DO UPDATE SET closed_at = excluded.closed_at",
            self.guests.values().map(|Guest { peer, origin, job, route, closed_at }| {
                json!({
                    "peer": peer, "origin_job": origin.job, "origin_number": origin.number,
                    "job": job, "route": route, "closed_at": closed_at,
                })
            }),
        )
        .await?;
        let letters = self.letters.iter();
        write(
            db,
            "INSERT INTO peer_events SELECT * FROM json_populate_recordset(NULL::peer_events, $1::json)",
            letters.map(|(peer, letter)| json!({"peer": peer, "number": letter.event.number, "letter": json(letter)})),
        )
        .await
    }
}

pub async fn positions(db: &mut Connection) -> Stored<BTreeMap<SiteName, Position>> {
    let all = query::<(Text, sql_types::Uuid, BigInt)>("SELECT name, store, last_event FROM peers");
    let rows: Vec<(Parsed<SiteName>, Uuid, i64)> = all.load(db).await?;
    Ok(rows.into_iter().map(|(name, store, last)| (name.0, Position { store, last_event: last as u64 })).collect())
}

pub async fn open_guests(db: &mut Connection) -> Stored<Vec<Guest>> {
    let open = query::<(Text, sql_types::Uuid, BigInt, sql_types::Uuid, Array<sql_types::Uuid>)>(
        "SELECT peer, origin_job, origin_number, job, route FROM guests WHERE closed_at IS NULL",
    );
    type Row = (Parsed<SiteName>, Uuid, i64, Uuid, Vec<Uuid>);
    let guest = |(peer, origin, number, job, route): Row| Guest {
        peer: peer.0,
        origin: AttemptId { job: JobId(origin), number: number as u32 },
        job: Some(JobId(job)),
        route: route.into_iter().map(FederationId).collect(),
        closed_at: None,
    };
    Ok(open.load(db).await?.into_iter().map(guest).collect())
}

/// Every attempt of these jobs of a peer's that has been seen, each with the job that ran it here.
pub async fn seen(db: &mut Connection, peer: &SiteName, jobs: &[Uuid]) -> Stored<BTreeMap<AttemptId, Option<JobId>>> {
    let seen = query::<(sql_types::Uuid, BigInt, sql_types::Nullable<sql_types::Uuid>)>(
        "SELECT origin_job, origin_number, job FROM guests WHERE peer = $1 AND origin_job = ANY ($2)",
    );
    let rows: Vec<(Uuid, i64, Option<Uuid>)> =
        seen.bind::<Text>(peer.as_str()).bind::<Array<sql_types::Uuid>>(jobs).load(db).await?;
    let entry = |(job, number, local): (Uuid, i64, Option<Uuid>)| {
        (AttemptId { job: JobId(job), number: number as u32 }, local.map(JobId))
    };
    Ok(rows.into_iter().map(entry).collect())
}

/// As many as fit in one call, oldest first.
pub async fn letters(db: &mut Connection, peer: &SiteName, up_to: u64) -> Stored<Vec<Letter>> {
    let oldest =
        query::<Text>("SELECT letter FROM peer_events WHERE peer = $1 AND number <= $2 ORDER BY number LIMIT $3");
    let oldest = oldest.bind::<Text>(peer.as_str()).bind::<BigInt>(up_to as i64).bind::<BigInt>(MAX_MESSAGES as i64);
    Ok(oldest.load::<Json<Letter>>(db).await?.into_iter().map(|letter| letter.0).collect())
}

pub async fn forget_letters(db: &mut Connection, peer: &SiteName, up_to: u64) -> Stored<()> {
    let forget = statement("DELETE FROM peer_events WHERE peer = $1 AND number <= $2");
    forget.bind::<Text>(peer.as_str()).bind::<BigInt>(up_to as i64).execute(db).await?;
    Ok(())
}
