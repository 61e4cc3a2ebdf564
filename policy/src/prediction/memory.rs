//! Bounded memory, so that a predictor does not grow with the years that a service runs.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// So many users or apps must come after one before it is forgotten.
const GENERATION: usize = 20_000;

/// A map that forgets the keys that have not been written for longest.
pub struct Recent<K, V> {
    young: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { young: FxHashMap::default(), old: FxHashMap::default() }
    }
}

impl<K: Eq + Hash + Copy, V: Default> Recent<K, V> {
    pub fn get(&self, key: K) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub fn entry(&mut self, key: K) -> &mut V {
        if self.young.len() >= GENERATION {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.entry(key).or_insert_with(|| self.old.remove(&key).unwrap_or_default())
    }
}

/// Puts `item` in front, and keeps only the latest `most`.
pub fn remember<T>(items: &mut VecDeque<T>, item: T, most: usize) {
    items.truncate(most - 1);
    items.push_front(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_long_out_of_use_are_forgotten() {
        let mut counts = Recent::<usize, usize>::default();
        for key in 1..=3 * GENERATION {
            *counts.entry(key) += 1;
            *counts.entry(0) += 1;
        }
        assert_eq!((counts.get(0), counts.get(1)), (Some(&(3 * GENERATION)), None));
    }
}
