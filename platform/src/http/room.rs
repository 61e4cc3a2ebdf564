//! The memory that a server's requests and answers may fill, shared so that no caller can shut the others out.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpMessage, HttpRequest};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{HttpError, ListenConfig};

/// Each body and answer may have this much whatever the others hold, so that large ones cannot shut usual ones out.
pub(super) const FREE_BYTES: usize = 16 << 10;
/// A caller may hold this many times what it leaves free: three quarters of the room, if it is alone.
const HELD_TO_FREE: usize = 3;
const TURN_WAIT: Duration = Duration::from_secs(30);

/// What one caller has under way.
#[derive(Debug, Default)]
pub struct Account {
    bytes: AtomicUsize,
    requests: AtomicUsize,
}

/// One server's room.
pub(super) struct Room {
    size: usize,
    used: AtomicUsize,
    requests_per_account: usize,
    /// For requests that are charged to no other.
    common: Arc<Account>,
    /// Bodies that parse into more than [`Room::largest_claim`] are worked on one at a time.
    outsize: Arc<Semaphore>,
}

impl Room {
    pub fn new(listen: &ListenConfig, connections: usize) -> Self {
        Self {
            size: (listen.buffer_mb.get() as usize) << 20,
            used: AtomicUsize::new(0),
            requests_per_account: connections.div_ceil(4),
            common: Arc::default(),
            outsize: Arc::new(Semaphore::new(1)),
        }
    }

    fn of(request: &HttpRequest) -> &Arc<Self> {
        request.app_data().expect("every server has one")
    }

    fn largest_claim(&self) -> usize {
        self.size / 4
    }
}

/// Lasts as long as its request does.
struct Visit(Arc<Account>);

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Relaxed);
    }
}

/// Counts a request, its body and its answer as the caller's. A caller with too many under way gets a 429.
pub fn charge_to(request: &HttpRequest, account: &Arc<Account>) -> Result<(), HttpError> {
    let (visit, most) = (Visit(account.clone()), Room::of(request).requests_per_account);
    if account.requests.fetch_add(1, Relaxed) >= most {
        let detail = format!("the token is at its limit of {most} requests under way");
        return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, detail));
    }
    request.extensions_mut().insert(visit);
    Ok(())
}

/// Part of the room, given back when it is dropped.
pub(super) struct Claim {
    room: Arc<Room>,
    account: Arc<Account>,
    bytes: usize,
}

impl Claim {
    pub fn new(request: &HttpRequest) -> Self {
        let room = Room::of(request).clone();
        let account = request.extensions().get().map_or(&room.common, |Visit(account)| account).clone();
        Self { room, account, bytes: 0 }
    }

    /// Makes it cover `bytes`, if the caller's share allows. It can always shrink.
    pub fn resize(&mut self, bytes: usize) -> Result<(), HttpError> {
        let before = self.bytes;
        self.force(bytes);
        let free = self.room.size.saturating_sub(self.room.used.load(Relaxed));
        if self.bytes > before && self.account.bytes.load(Relaxed) > HELD_TO_FREE * free {
            self.set(before);
            return Err(crowded());
        }
        Ok(())
    }

    /// Makes it cover `bytes`, whatever is free. The charge is capped, so that anything fits in an empty room.
    pub fn force(&mut self, bytes: usize) {
        self.set(bytes.saturating_sub(FREE_BYTES).min(self.room.largest_claim()));
    }

    /// As [`Claim::resize`], for memory that is about to be filled. For more than a claim covers, it waits its turn.
    pub async fn reserve(&mut self, bytes: usize) -> Result<Option<OwnedSemaphorePermit>, HttpError> {
        if bytes <= self.room.largest_claim() {
            return self.resize(bytes).map(|()| None);
        }
        let turn = tokio::time::timeout(TURN_WAIT, self.room.outsize.clone().acquire_owned()).await;
        Ok(turn.map_err(|_| crowded())?.ok())
    }

    fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.room.used.fetch_add(change, Relaxed);
        self.account.bytes.fetch_add(change, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0);
    }
}

fn crowded() -> HttpError {
    HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "too many large requests or answers are under way; try again")
}

#[derive(Default)]
struct Held(Vec<Box<dyn Any>>);

/// Keeps `guard` until the request's handler returns.
pub fn hold(request: &HttpRequest, guard: impl Any) {
    request.extensions_mut().get_or_insert_with(Held::default).0.push(Box::new(guard));
}

/// Lets go of what the request holds. A handler calls it before a long poll.
pub fn release(request: &HttpRequest) {
    request.extensions_mut().remove::<Held>();
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn each_caller_leaves_room_for_the_next() {
        let room = Arc::new(Room::new(&ListenConfig::default(), 4));
        let fill = || {
            let request = TestRequest::default().app_data(room.clone()).to_http_request();
            charge_to(&request, &Arc::default()).unwrap();
            let mebibyte =
                || Some(Claim::new(&request)).and_then(|mut it| it.resize(FREE_BYTES + (1 << 20)).ok().map(|()| it));
            let claims = Vec::from_iter(std::iter::from_fn(mebibyte));
            Claim::new(&request).resize(FREE_BYTES).unwrap();
            claims
        };
        assert_eq!([fill(), fill(), fill()].map(|claims| claims.len()), [192, 48, 12]);
        assert_eq!(room.used.load(Relaxed), 0);
    }
}
