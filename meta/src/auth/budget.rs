//! What one bearer may take of a process: requests a second, requests at once, and memory.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use gridmoot_api::admin::Role;
use gridmoot_platform::http::{self, Account, HttpError};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::rate::Allowance;

/// Half of the pool of connections, so that one bearer's queries never fill it.
const READS_AT_ONCE: usize = 4;
const TURN_WAIT: Duration = Duration::from_secs(10);
const CAPACITY: usize = 100_000;

#[derive(Debug)]
pub struct Budget {
    allowance: Allowance,
    account: Arc<Account>,
    reads: Arc<Semaphore>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            allowance: Allowance::default(),
            account: Arc::default(),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
        }
    }
}

impl Budget {
    /// Counts a request, unless it is past a limit.
    pub fn spend(&self, request: &HttpRequest, rate: NonZeroU32) -> Result<(), HttpError> {
        if !self.allowance.spend(rate) {
            let detail = format!("the token is over its limit of {rate} requests a second");
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        http::charge_to(request, &self.account)
    }

    /// Waits until few enough of the bearer's other reads are being answered.
    pub async fn take_turn(&self, request: &HttpRequest) -> Result<(), HttpError> {
        let turn = tokio::time::timeout(TURN_WAIT, self.reads.clone().acquire_owned()).await;
        let queued = |_| HttpError::new(StatusCode::TOO_MANY_REQUESTS, "the token has too many reads waiting");
        turn.map(|turn| http::hold(request, turn)).map_err(queued)
    }
}

/// A token shares its budget with its sessions. A user's tokens from an outside issuer share one.
#[derive(Default)]
pub struct Budgets(Mutex<HashMap<String, Arc<Budget>>>);

impl Budgets {
    pub fn of(&self, role: &Role, token: Option<Uuid>) -> Arc<Budget> {
        let mut budgets = self.0.lock().expect("no holder panics");
        if budgets.len() >= CAPACITY {
            budgets.clear();
        }
        budgets.entry(token.map_or_else(|| role.to_string(), |id| id.to_string())).or_default().clone()
    }
}
