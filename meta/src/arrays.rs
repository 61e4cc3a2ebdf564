//! What only arrays have: a second run of the elements that did not succeed, and one log for all of them.

use actix_web::http::StatusCode;
use actix_web::web::{Bytes, Data};
use futures_util::{Stream, stream};
use gridmoot_api::array::{ArraySpec, Indices};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState, LogRange, LogStream};
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::http::HttpError;

use crate::app::App;
use crate::auth::Scope;
use crate::jobs;
use crate::store::arrays::{self, LogCursor};

/// As [`jobs::find`], but a job that is not an array is refused.
pub async fn find(app: &App, scope: Scope<'_>, id: JobId) -> Result<Job, HttpError> {
    let job = jobs::find(app, scope, id).await?;
    if job.spec.array.is_some() { Ok(job) } else { Err(conflict(format!("job {id} is not an array"))) }
}

pub fn conflict(detail: String) -> HttpError {
    HttpError::new(StatusCode::CONFLICT, detail)
}

/// Refuses to run `what` again while it is open, or if it has succeeded.
pub fn check_has_failed(what: &str, state: JobState) -> Result<(), HttpError> {
    match state {
        JobState::Failed | JobState::Cancelled => Ok(()),
        JobState::Succeeded => Err(conflict(format!("{what} has succeeded, so nothing is left to run"))),
        _ => Err(conflict(format!("{what} is still {state}; wait for its end, or cancel it"))),
    }
}

/// The description of a job that has ended. If it is an array, it has only the elements that did not succeed.
pub async fn remainder(app: &App, job: Job) -> Result<JobSpec, HttpError> {
    let Some(array) = &job.spec.array else { return Ok(job.spec) };
    let succeeded = arrays::succeeded(&mut *app.database.get().await?, job.id).await?;
    let left: Indices = array.indices()?.filter(|&index| !succeeded.contains(&job.id.element(index))).collect();
    let array = ArraySpec { count: None, indices: Some(left.to_string()), max_running: array.max_running };
    Ok(JobSpec { array: Some(array), ..job.spec })
}

/// The elements' logs in order of index. Only an array that has ended has a log that grows at its end alone, so
/// following waits for that.
pub fn log(
    app: Data<App>,
    id: JobId,
    stream: LogStream,
    range: LogRange,
) -> impl Stream<Item = Result<Bytes, HttpError>> {
    stream::try_unfold((app, LogCursor::new(id, stream), range), move |(app, mut cursor, mut range)| async move {
        if std::mem::take(&mut range.follow) {
            let mut watch = app.watchers.watch(id);
            while !jobs::find(&app, Scope::Everything, id).await?.state.is_final() {
                app.unless_stopping(watch.changed()).await?;
            }
        }
        loop {
            let mut bytes = Bytes::from(cursor.read(&mut *app.database.get().await?).await?);
            if bytes.is_empty() {
                return Ok(None);
            }
            range.offset -= bytes.split_to(range.offset.min(bytes.len() as u64) as usize).len() as u64;
            if !bytes.is_empty() {
                return Ok(Some((bytes, (app, cursor, range))));
            }
        }
    })
}
