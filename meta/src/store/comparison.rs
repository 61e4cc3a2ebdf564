//! The latest comparison of policies, and whether another is being made. All processes share it.

use diesel::sql_types::{Bool, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_platform::database::{Json, json, query, statement};

use super::{Connection, Stored};
use crate::comparison::Outcome;

/// Returns false if one is under way. One whose process has died stops counting within a minute.
pub async fn begin(db: &mut Connection) -> Stored<bool> {
    let begin = "UPDATE comparison SET running_until = now() + interval '1 minute'
                 WHERE running_until IS NULL OR running_until < now()";
    Ok(statement(begin).execute(db).await? == 1)
}

pub async fn renew(db: &mut Connection) -> Stored<()> {
    statement("UPDATE comparison SET running_until = now() + interval '1 minute'").execute(db).await?;
    Ok(())
}

pub async fn finish(db: &mut Connection, outcome: &Outcome) -> Stored<()> {
    let finish = statement("UPDATE comparison SET running_until = NULL, outcome = $1");
    finish.bind::<Text>(json(outcome)).execute(db).await?;
    Ok(())
}

/// Whether one is under way, and the outcome of the last that ended.
pub async fn latest(db: &mut Connection) -> Stored<(bool, Option<Outcome>)> {
    let latest =
        query::<(Bool, Nullable<Text>)>("SELECT coalesce(running_until > now(), false), outcome FROM comparison");
    let (is_running, outcome): (bool, Option<Json<Outcome>>) = latest.get_result(db).await?;
    Ok((is_running, outcome.map(|outcome| outcome.0)))
}
