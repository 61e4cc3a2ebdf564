//! Reads back what a broker needs to carry on where it stopped.

use anyhow::{Result, ensure};
use diesel::sql_types::{self, BigInt, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Event, Offer, Report};
use gridmoot_platform::database::{Json, Parsed, query, statement};
use uuid::Uuid;

use super::{Closed, Opened, Store};

type Progress = (Nullable<Text>, Nullable<Timestamptz>);

pub struct Recovered {
    pub store: Uuid,
    /// Each has its offer.
    pub open: Vec<Opened>,
    /// Oldest first. The newest event ever is among them, even if it was acknowledged.
    pub events: Vec<Event>,
    /// The latest of the history, oldest first.
    pub history: Vec<Closed>,
}

impl Store {
    pub(super) async fn read(&mut self, name: &SiteName, history_rows: usize) -> Result<Recovered> {
        let mut connection = self.connect().await?;
        statement("INSERT INTO site SELECT $1, $2 WHERE NOT EXISTS (SELECT FROM site)")
            .bind::<Text>(name.as_str())
            .bind::<sql_types::Uuid>(Uuid::new_v4())
            .execute(&mut connection)
            .await?;
        let (owner, store): (String, Uuid) =
            query::<(Text, sql_types::Uuid)>("SELECT name, store FROM site").get_result(&mut connection).await?;
        ensure!(
            owner == name.as_str(),
            "this state belongs to the site {owner}: give {name} a folder and database of its own"
        );

        let open = query::<(Text, sql_types::Uuid, Progress)>(
            "SELECT offer, seal, cluster, started_at FROM attempts ORDER BY tag",
        )
        .load::<(Json<Offer>, Uuid, (Option<String>, Option<Timestamp>))>(&mut connection)
        .await?;
        let open = open.into_iter().map(|(Json(offer), seal, (cluster, started_at))| Opened {
            attempt: offer.attempt,
            offer: Some(offer.into()),
            seal,
            cluster: cluster.map(Into::into),
            started_at,
        });

        let events: Vec<Json<Vec<Event>>> =
            query::<Text>("SELECT events FROM outbox ORDER BY last_number").load(&mut connection).await?;

        let sql = "SELECT tag, job, cluster, started_at, ended_at, report FROM history ORDER BY id DESC LIMIT $1";
        let history = query::<(Text, Nullable<Text>, Progress, Timestamptz, Text)>(sql)
            .bind::<BigInt>(history_rows as i64)
            .load::<(Parsed<AttemptId>, Option<Json<Offer>>, (Option<String>, _), _, Json<Report>)>(&mut connection)
            .await?;
        let history =
            history.into_iter().rev().map(|(Parsed(attempt), offer, (cluster, started_at), ended_at, report)| {
                let offer = offer.map(|Json(offer)| offer.into());
                Closed { attempt, offer, cluster: cluster.map(Into::into), started_at, ended_at, report: report.0 }
            });

        self.connection = Some(connection);
        let events = events.into_iter().flat_map(|Json(events)| events).collect();
        Ok(Recovered { store, open: open.collect(), events, history: history.collect() })
    }
}
