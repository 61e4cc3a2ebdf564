//! What can be asked of the engine. Calls may cross from a standby process, so they are plain data, and each is
//! safe to repeat.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use gridmoot_api::explain::{Explanation, Misfit};
use gridmoot_api::id::JobId;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::problem::FieldError;
use gridmoot_api::site::Site;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{MAX_WAIT_MS, Order, SyncRequest, SyncResponse};
use gridmoot_api::workflow::WorkflowId;
use gridmoot_platform::http::HttpError;
use gridmoot_policy::workflow::Forecast;
use serde::{Deserialize, Serialize};

use crate::store::peering::Position;
use crate::store::submissions::NewJob;
use crate::store::workflows::NewWorkflow;

/// Ties a call to the type of its answer.
pub trait Request {
    type Answer;

    fn into_call(self) -> Call;
    fn answer(answer: Answer) -> Result<Self::Answer, Rejection>;
}

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident $(($field:ty))? -> $answer:ty;)*) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub enum Call {
            $($name($name),)*
        }

        #[derive(Serialize, Deserialize)]
        pub enum Answer {
            $($name($answer),)*
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Serialize, Deserialize)]
            pub struct $name $((pub $field))?;

            impl Request for $name {
                type Answer = $answer;

                fn into_call(self) -> Call {
                    Call::$name(self)
                }

                fn answer(answer: Answer) -> Result<$answer, Rejection> {
                    if let Answer::$name(answer) = answer { Ok(answer) } else { Err(Rejection::Interrupted) }
                }
            }
        )*
    };
}

calls! {
    /// Admits a job. The answer is its id, or that of the job that already has its idempotency key.
    Submit(Arc<NewJob>) -> JobId;
    /// Does nothing to a job that has ended.
    Cancel(JobId) -> ();
    /// Admits a workflow, or its next round. The answer is its id, or that of the one that has its idempotency key.
    StartWorkflow(Arc<NewWorkflow>) -> WorkflowId;
    /// Does nothing to a workflow that has ended.
    CancelWorkflow(WorkflowId) -> ();
    /// The answer is `None` for a workflow that has ended.
    ForecastWorkflow(WorkflowId) -> Option<Forecast>;
    /// A site's call, whose logs are already stored: its chunks hold no bytes.
    Exchange(Arc<SyncRequest>) -> SyncResponse;
    /// Reads sites and VOs again.
    Refresh -> ();
    ListSites -> Vec<Site>;
    /// The answer is `None` for a job that has ended.
    Explain(JobId) -> Option<Explanation>;
    /// Explains a job as if it had been submitted.
    DryRun(Arc<NewJob>) -> Explanation;
    /// Stores a peer's orders, and acts on them.
    Obey(Arc<PeerOrders>) -> ();
    /// This federation, as the site that it is to a peer.
    ShowTo(SiteName) -> (Position, Box<Summary>);
}

#[derive(Serialize, Deserialize)]
pub struct PeerOrders {
    pub peer: SiteName,
    pub orders: Vec<Order>,
}

impl Call {
    /// How long the engine may keep the call on purpose.
    pub fn hold(&self) -> Duration {
        match self {
            Self::Exchange(Exchange(request)) => Duration::from_millis(request.wait_ms.min(MAX_WAIT_MS).into()),
            _ => Duration::ZERO,
        }
    }
}

/// Why the engine did not do what was asked.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error("no site can run the job: {0}")]
    Unrunnable(Misfit),
    #[error("{vo} has reached its limit of {limit} unfinished jobs")]
    TooManyJobs { vo: VoName, limit: u64 },
    #[error("there is no site named {0}")]
    NoSuchSite(SiteName),
    #[error("another broker has taken over as {0}; to take the name back, start with an empty state folder")]
    Replaced(SiteName),
    #[error("the meta-broker has more requests than it can queue")]
    Overloaded,
    #[error("the meta-broker cannot schedule just now; try again")]
    Interrupted,
}

impl From<Rejection> for HttpError {
    fn from(rejection: Rejection) -> Self {
        let status = match rejection {
            Rejection::Unrunnable(Misfit { field, asked, on_offer }) => {
                let cause = format!("no site can run the job: asked for {asked}, on offer {on_offer}");
                return Self::field(StatusCode::UNPROCESSABLE_ENTITY, FieldError { field, cause });
            }
            Rejection::TooManyJobs { .. } => StatusCode::TOO_MANY_REQUESTS,
            Rejection::NoSuchSite(_) => StatusCode::NOT_FOUND,
            Rejection::Replaced(_) => StatusCode::CONFLICT,
            Rejection::Overloaded | Rejection::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, rejection.to_string())
    }
}
