//! Lists tasks, newest first.

use actix_web::HttpRequest;
use gridmoot_api::job::{Job, JobState};
use gridmoot_api::name::VoName;
use gridmoot_api::problem::FieldError;
use gridmoot_platform::database::json;
use gridmoot_platform::http::{HttpError, read_query};
use serde::Deserialize;
use strum::VariantArray;
use url::Url;
use utoipa::IntoParams;

use super::model::{State, TaskList, View};
use super::view;
use crate::store::Connection;
use crate::store::listing::{self, Selection};

const PAGE_SIZES: std::ops::Range<u32> = 1..2048;
const DEFAULT_PAGE_SIZE: u32 = 256;
const MOST_TAGS: usize = 32;
/// A page ends early once it is this long.
const PAGE_BYTES: usize = 16 << 20;

/// The query of a request for one task or for a list, but for the tags, which may repeat.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Query {
    #[serde(default)]
    #[param(inline)]
    pub view: View,
    name_prefix: Option<String>,
    #[param(inline)]
    state: Option<State>,
    page_size: Option<u32>,
    page_token: Option<String>,
}

/// Each key with the value that it must have. An empty value allows any.
fn wanted_tags(request: &HttpRequest) -> Result<Vec<(String, String)>, FieldError> {
    let all = |name: &str| {
        let pairs = url::form_urlencoded::parse(request.query_string().as_bytes());
        Vec::from_iter(pairs.filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()))
    };
    let (keys, values) = (all("tag_key"), all("tag_value"));
    if values.len() > keys.len() || keys.len() > MOST_TAGS {
        return Err(FieldError::new("tag_key", format!("must be given for each tag_value, at most {MOST_TAGS} times")));
    }
    Ok(keys.into_iter().zip(values.into_iter().chain(std::iter::repeat(String::new()))).collect())
}

fn native_states(state: Option<State>) -> &'static [JobState] {
    match state {
        None => JobState::VARIANTS,
        Some(State::Queued) => &[JobState::Waiting, JobState::Pending, JobState::Queued],
        Some(State::Running) => &[JobState::Running],
        Some(State::Complete) => &[JobState::Succeeded],
        Some(State::ExecutorError | State::SystemError) => &[JobState::Failed],
        Some(State::Canceled) => &[JobState::Cancelled],
        Some(_) => &[],
    }
}

pub async fn page(
    db: &mut Connection,
    vo: Option<&VoName>,
    request: &HttpRequest,
    service: &Url,
) -> Result<TaskList, HttpError> {
    let (query, tags) = (read_query::<Query>(request)?, wanted_tags(request)?);
    let limit = query.page_size.filter(|&size| size > 0).unwrap_or(DEFAULT_PAGE_SIZE);
    if !PAGE_SIZES.contains(&limit) {
        return Err(FieldError::new("page_size", format!("must be less than {}", PAGE_SIZES.end)).into());
    }
    if query.name_prefix.as_ref().is_some_and(|prefix| prefix.contains('\0')) {
        return Err(FieldError::new("name_prefix", "holds a NUL character").into());
    }
    let before = query.page_token.map(|token| token.parse()).transpose();
    let before = before.map_err(|_| FieldError::new("page_token", "must be the next_page_token of an earlier page"))?;
    let matches = |job: &Job| query.state.is_none_or(|state| state == view::state(job));
    let mut selection = Selection {
        states: native_states(query.state).to_vec(),
        vo: vo.cloned(),
        user: None,
        site: None,
        name_prefix: query.name_prefix,
        tags: (!tags.is_empty()).then(|| tags.iter().map(|(key, value)| listing::tag_hash(key, value)).collect()),
        reasons: (query.state == Some(State::SystemError)).then_some(view::SYSTEM_ERRORS),
        before,
        limit: (limit + 1).max(if query.state == Some(State::ExecutorError) { DEFAULT_PAGE_SIZE } else { 0 }),
    };
    let (mut tasks, mut bytes) = (Vec::new(), 0);
    loop {
        let (jobs, next) = listing::page(db, &selection).await?;
        for job in jobs.into_iter().filter(matches) {
            if tasks.len() == limit as usize || bytes > PAGE_BYTES {
                let next_page_token = tasks.last().and_then(|task: &super::model::Task| Some(task.id?.to_string()));
                return Ok(TaskList { tasks: Some(tasks), next_page_token });
            }
            let task = view::task(db, job, query.view, service).await?;
            bytes += json(&task).len();
            tasks.push(task);
        }
        match next {
            Some(next) => selection.before = Some(next),
            None => return Ok(TaskList { tasks: Some(tasks), next_page_token: None }),
        }
    }
}
