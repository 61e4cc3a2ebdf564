//! Messages between the processes that share a database. They are not durable: a sender that gets no answer asks again.

use diesel::pg::PgNotification;
use diesel::sql_types::{self, Text};
use diesel_async::{RunQueryDsl, SimpleAsyncConnection};
use gridmoot_platform::database::{query, statement};
use uuid::Uuid;

use super::{Connection, Stored};

/// What a listening connection hears.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// Sites, VOs or tokens have changed.
    Registry,
    /// There is mail for this process.
    MailFor(Uuid),
}

impl From<PgNotification> for News {
    fn from(notification: PgNotification) -> Self {
        notification.payload.parse().map_or(Self::Registry, Self::MailFor)
    }
}

pub async fn listen(db: &mut Connection) -> Stored<()> {
    Ok(db.batch_execute("LISTEN gridmoot").await?)
}

/// Sends [`News::Registry`] when the transaction commits.
pub async fn announce_registry(db: &mut Connection) -> Stored<()> {
    Ok(db.batch_execute("NOTIFY gridmoot").await?)
}

pub async fn send(db: &mut Connection, recipient: Uuid, body: String) -> Stored<()> {
    let send = statement(
        "WITH sent AS (INSERT INTO mail (recipient, body) VALUES ($1, $2)) SELECT pg_notify('gridmoot', $1::text)",
    );
    send.bind::<sql_types::Uuid>(recipient).bind::<Text>(body).execute(db).await?;
    Ok(())
}

/// Takes the mail, oldest first.
pub async fn collect(db: &mut Connection, recipient: Uuid) -> Stored<Vec<String>> {
    let take = query::<Text>(
        "WITH taken AS (DELETE FROM mail WHERE recipient = $1 RETURNING *) SELECT body FROM taken ORDER BY sent_at",
    );
    Ok(take.bind::<sql_types::Uuid>(recipient).load(db).await?)
}
