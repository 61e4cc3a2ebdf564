//! Remembers tokens, so that most requests need no query.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use gridmoot_api::Timestamp;

use super::budget::Budgets;
use super::{Capabilities, Hash, Identity};

/// A revocation empties every process's cache. This bounds the harm if that news is lost on its way.
const TRUSTED_FOR: Duration = Duration::from_secs(2);
const CAPACITY: usize = 100_000;

/// A token that was good when it was looked up.
#[derive(Clone)]
pub struct Verified {
    pub identity: Arc<Identity>,
    pub expires_at: Option<Timestamp>,
    pub capabilities: Capabilities,
}

/// Counts the times that the cache was emptied, so that a lookup that raced with a revocation is not kept.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Generation(u64);

#[derive(Default)]
pub struct TokenCache {
    entries: RwLock<Entries>,
    /// They outlast the entries.
    pub(super) budgets: Budgets,
}

#[derive(Default)]
struct Entries {
    generation: Generation,
    tokens: HashMap<Hash, (Verified, Instant)>,
}

impl TokenCache {
    /// On a miss, gives the generation to pass to [`TokenCache::keep`].
    pub fn get(&self, hash: &Hash) -> Result<Verified, Generation> {
        let entries = self.entries.read().expect("no holder panics");
        let fresh = entries.tokens.get(hash).filter(|(_, at)| at.elapsed() < TRUSTED_FOR);
        fresh.map(|(token, _)| token.clone()).ok_or(entries.generation)
    }

    pub fn keep(&self, hash: Hash, token: Verified, looked_up_in: Generation) -> Verified {
        let mut entries = self.entries.write().expect("no holder panics");
        if entries.generation != looked_up_in {
            return token;
        }
        if entries.tokens.len() >= CAPACITY {
            entries.tokens.clear();
        }
        entries.tokens.insert(hash, (token.clone(), Instant::now()));
        token
    }

    pub fn clear(&self) {
        let mut entries = self.entries.write().expect("no holder panics");
        entries.generation.0 += 1;
        entries.tokens.clear();
    }
}
