//! `/jobs/{id}/logs/{stream}`: the end of a log, as a document that keeps arriving while the job prints.

use std::convert::Infallible;

use actix_web::web::{Bytes, Data};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::{StreamExt, stream};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogRange;
use gridmoot_platform::http::read_query;
use maud::{PreEscaped, html};

use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::Shown;
use crate::dashboard::layout::{HTML, head};
use crate::routes::{self, input};
use crate::{jobs, store};

const TAIL_BYTES: u64 = 64 << 10;
/// A browser slows down on more than this.
const MOST_BYTES: usize = 1 << 20;

pub async fn show(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown<HttpResponse> {
    let job = jobs::find(&app, caller.owner_scope()?, input::job_id(&request)?).await?;
    let (attempt, which) =
        (AttemptId { job: job.id, number: job.attempts }, input::segment(&request, "stream", "log")?);
    let offset = store::logs::length(&mut *app.database.get().await?, attempt, which).await?.saturating_sub(TAIL_BYTES);
    // An array's log is in order of index, so it does not grow at its end.
    let is_growing = !job.state.is_final() && job.spec.array.is_none();
    let follow = is_growing && read_query::<LogRange>(&request)?.follow;
    let log = routes::logs::read(app, &caller, request, LogRange { offset, follow }).await?;

    let opening = html! {
        (head("Log"))
        (PreEscaped(r#"<body class="log"><div tabindex="0" role="log"><div>"#))
        @if offset > 0 { p { "The start is left out. The download has the whole log." } }
        (PreEscaped(if is_growing { r#"<pre class="followed">"# } else { "<pre>" }))
    };
    let closing = move |remark: Option<&str>| {
        let reload = html! { a href={ "/jobs/" (job.id) } target="_top" { "Reload the page" } };
        html! { (PreEscaped("</pre>")) @if let Some(remark) = remark { p { (remark) " " (reload) } } }
            .into_string()
            .into()
    };
    let rest = stream::unfold(Some((log, MOST_BYTES)), move |reading| async move {
        let (mut log, room) = reading?;
        Some(match log.next().await {
            Some(Ok(_)) if room == 0 => {
                (closing(Some("There is more than fits here. The download has all of it.")), None)
            }
            Some(Ok(bytes)) => (escaped(&bytes), Some((log, room.saturating_sub(bytes.len())))),
            Some(Err(_)) => (closing(Some("The log was interrupted.")), None),
            None => (closing(follow.then_some("The job has ended.")), None),
        })
    });
    let document = stream::iter([Bytes::from(opening.into_string())]).chain(rest).map(Ok::<_, Infallible>);
    let mut response = HttpResponse::Ok();
    if is_growing && !follow {
        // The page round the frame counts as loading until the frame's first document is whole.
        response.insert_header(("refresh", "1; url=?follow=true"));
    }
    Ok(response.content_type(HTML).insert_header(("x-accel-buffering", "no")).streaming(document))
}

/// It works on bytes because a chunk may end inside a character, which the browser then joins up.
fn escaped(bytes: &[u8]) -> Bytes {
    let mut text = Vec::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'<' => text.extend(b"&lt;"),
            b'&' => text.extend(b"&amp;"),
            _ => text.push(byte),
        }
    }
    text.into()
}
