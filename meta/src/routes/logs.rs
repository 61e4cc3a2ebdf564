//! `/v1/jobs/{id}/logs`

use actix_web::http::header;
use actix_web::web::{Bytes, Data};
use actix_web::{HttpRequest, HttpResponse, get};
use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, stream};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::{LogRange, LogStream};
use gridmoot_platform::http::{HttpError, read_query};

use super::input;
use crate::app::App;
use crate::auth::{self, Caller};
use crate::watchers::Watch;
use crate::{arrays, jobs, store};

routes!(get_log);

/// Read what a job wrote
///
/// The log is that of the job's latest attempt. A followed log goes on into each retry's. An array's log
/// is those of its elements, in order of index.
#[utoipa::path(
    tag = "Jobs",
    params(("id" = JobId, Path), ("stream" = inline(LogStream), Path), LogRange),
    responses((status = 200, description = "The bytes", content_type = "application/octet-stream")),
)]
#[get("/v1/jobs/{id}/logs/{stream}")]
async fn get_log(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    download(app, caller, request).await
}

pub async fn download(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let range = read_query(&request)?;
    let body = read(app, &caller, request, range).await?;
    // A job chooses these bytes, so no browser may take them for a page.
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header((header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"))
        .streaming(body))
}

/// The log that the request's path names.
pub async fn read(
    app: Data<App>,
    caller: &Caller,
    request: HttpRequest,
    range: LogRange,
) -> Result<LocalBoxStream<'static, Result<Bytes, HttpError>>, HttpError> {
    let (scope, id) = (caller.owner_scope()?, input::job_id(&request)?);
    let stream = input::segment(&request, "stream", "log")?;
    let watch = range.follow.then(|| app.watchers.watch(id));
    let job = jobs::find(&app, scope, id).await?;
    Ok(if job.spec.array.is_some() {
        arrays::log(app, id, stream, range).boxed_local()
    } else {
        let attempt = AttemptId { job: id, number: job.attempts };
        let reader = Reader { app, request, attempt, stream, offset: range.offset, has_read: false, watch };
        let next = async |mut reader: Reader| Ok(reader.next().await?.map(|bytes| (bytes, reader)));
        stream::try_unfold(reader, next).boxed_local()
    })
}

struct Reader {
    app: Data<App>,
    request: HttpRequest,
    attempt: AttemptId,
    stream: LogStream,
    offset: u64,
    has_read: bool,
    /// Set while following.
    watch: Option<Watch>,
}

impl Reader {
    /// An error breaks the connection, so that a log that was cut short cannot pass for a whole one.
    async fn next(&mut self) -> Result<Option<Bytes>, HttpError> {
        loop {
            let mut db = self.app.database.get().await?;
            // A log is stored before its job's end is, so the state must be read first.
            let progress = match self.watch {
                Some(_) => store::jobs::progress(&mut db, self.attempt.job).await?,
                None => None,
            };
            let bytes = store::logs::read(&mut db, self.attempt, self.stream, &mut self.offset).await?;
            drop(db);
            if !bytes.is_empty() {
                self.has_read = true;
                return Ok(Some(bytes.into()));
            }
            let (Some((state, latest)), Some(watch)) = (progress, &mut self.watch) else { return Ok(None) };
            if latest != self.attempt {
                self.attempt = latest;
                self.offset = if self.has_read { 0 } else { self.offset };
            } else if state.is_final() {
                return Ok(None);
            } else {
                self.app.unless_stopping(watch.changed()).await?;
                auth::verify(&self.app, &self.request).await?;
            }
        }
    }
}
