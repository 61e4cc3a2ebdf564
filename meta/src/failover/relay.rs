//! Carries a standby's calls to the engine and the answers back, through PostgreSQL: the processes need no way
//! to reach each other.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use gridmoot_platform::database::json;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot};
use uuid::Uuid;

use crate::app::App;
use crate::engine::calls::{Answer, Call, Rejection};
use crate::engine::{self, QUEUE};
use crate::store::{Stored, mail};

/// Letters that share one row of mail.
const BUNDLE: usize = 256;

#[derive(Serialize, Deserialize)]
enum Letter {
    Call { id: Uuid, from: Uuid, call: Call },
    Answer { id: Uuid, answer: Result<Answer, Rejection> },
}

/// One process's end.
pub struct Relay {
    /// This process's address.
    pub process: Uuid,
    pub has_mail: Notify,
    outgoing: mpsc::Sender<(Uuid, Letter)>,
    awaited: Mutex<HashMap<Uuid, engine::Reply>>,
}

/// The letters that wait for [`send_mail`].
pub struct Outgoing(mpsc::Receiver<(Uuid, Letter)>);

/// Forgets a call whose caller has gone.
struct Awaited<'a>(&'a Relay, Uuid);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.take_reply(self.1);
    }
}

impl Relay {
    pub fn new() -> (Self, Outgoing) {
        let (outgoing, letters) = mpsc::channel(QUEUE);
        let relay = Self { process: Uuid::new_v4(), has_mail: Notify::new(), outgoing, awaited: Mutex::default() };
        (relay, Outgoing(letters))
    }

    /// Never resolves if the call or its answer is lost.
    pub async fn call(&self, decider: Uuid, call: Call) -> Result<Answer, Rejection> {
        let (awaited, (reply, answer)) = (Awaited(self, Uuid::new_v4()), oneshot::channel());
        self.awaited.lock().expect("no holder panics").insert(awaited.1, reply);
        let letter = Letter::Call { id: awaited.1, from: self.process, call };
        self.outgoing.try_send((decider, letter)).map_err(|_| Rejection::Overloaded)?;
        answer.await.unwrap_or(Err(Rejection::Interrupted))
    }

    fn take_reply(&self, id: Uuid) -> Option<engine::Reply> {
        self.awaited.lock().expect("no holder panics").remove(&id)
    }
}

pub async fn send_mail(app: &App, Outgoing(mut outgoing): Outgoing) -> Infallible {
    let mut letters = Vec::new();
    loop {
        outgoing.recv_many(&mut letters, BUNDLE).await;
        let mut bundles = HashMap::<Uuid, Vec<Letter>>::new();
        for (recipient, letter) in letters.drain(..) {
            bundles.entry(recipient).or_default().push(letter);
        }
        for (recipient, bundle) in bundles {
            let sent = async { mail::send(&mut *app.database.get().await?, recipient, json(&bundle)).await };
            if let Err(error) = sent.await {
                tracing::warn!("cannot write to another process: {error}");
            }
        }
    }
}

pub async fn collect_mail(app: &Arc<App>) -> Infallible {
    loop {
        app.relay.has_mail.notified().await;
        if let Err(error) = collect(app).await {
            tracing::warn!("cannot read what other processes wrote: {error}");
        }
    }
}

async fn collect(app: &Arc<App>) -> Stored<()> {
    for bundle in mail::collect(&mut *app.database.get().await?, app.relay.process).await? {
        match serde_json::from_str::<Vec<Letter>>(&bundle) {
            Ok(letters) => letters.into_iter().for_each(|letter| open(app, letter)),
            Err(error) => tracing::warn!("another process runs a version that this one cannot follow: {error}"),
        }
    }
    Ok(())
}

fn open(app: &Arc<App>, letter: Letter) {
    match letter {
        Letter::Call { id, from, call } => {
            let app = app.clone();
            tokio::spawn(async move {
                let answer = app.engine.call_for_standby(call).await;
                app.relay.outgoing.send((from, Letter::Answer { id, answer })).await.ok();
            });
        }
        Letter::Answer { id, answer } => {
            if let Some(reply) = app.relay.take_reply(id) {
                reply.send(answer).ok();
            }
        }
    }
}
