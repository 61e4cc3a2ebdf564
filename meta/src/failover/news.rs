//! Hears from the other processes: that tokens, sites or VOs have changed, or that there is mail.

use std::convert::Infallible;
use std::pin::pin;

use futures_util::TryStreamExt;

use super::POLL;
use crate::app::App;
use crate::store::Stored;
use crate::store::mail::{self, News};

pub async fn listen(app: &App) -> Infallible {
    loop {
        if let Err(error) = until_disconnected(app).await {
            tracing::debug!("not hearing from other processes: {error}");
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn until_disconnected(app: &App) -> Stored<()> {
    let mut db = app.database.dedicated().await?;
    mail::listen(&mut db).await?;
    // Anything may have been missed while nobody listened.
    hear(app, News::Registry);
    hear(app, News::MailFor(app.relay.process));
    let mut notifications = pin!(db.notifications_stream());
    while let Some(notification) = notifications.try_next().await? {
        hear(app, notification.into());
    }
    Ok(())
}

fn hear(app: &App, news: News) {
    match news {
        News::Registry => {
            app.tokens.clear();
            app.engine.registry_changed.notify_one();
        }
        News::MailFor(process) if process == app.relay.process => app.relay.has_mail.notify_one(),
        News::MailFor(_) => {}
    }
}
