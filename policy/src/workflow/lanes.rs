//! When a workflow can expect CPUs at one site.

use std::collections::BTreeMap;

/// CPUs by the millisecond, from now, at which they come free.
#[derive(Default)]
pub struct Lanes(BTreeMap<u64, u64>);

impl Lanes {
    pub fn add(&mut self, free_in_s: f64, cpus: u64) {
        if cpus > 0 {
            *self.0.entry((free_in_s * 1e3) as u64).or_default() += cpus;
        }
    }

    /// Makes no CPU free before this.
    pub fn hold_back(&mut self, until_s: f64) {
        let later = self.0.split_off(&((until_s * 1e3) as u64));
        let held = std::mem::replace(&mut self.0, later).into_values().sum();
        self.add(until_s, held);
    }

    /// When `cpus` are free together. If there are fewer, when all are.
    pub fn start_s(&self, cpus: u64) -> f64 {
        let (mut found, mut start) = (0, 0);
        for (&free_in, &free) in &self.0 {
            (found, start) = (found + free, free_in);
            if found >= cpus {
                break;
            }
        }
        start as f64 / 1e3
    }

    /// Takes the first `cpus` that come free, until `end_s`.
    pub fn book(&mut self, cpus: u64, end_s: f64) {
        let mut needed = cpus;
        while needed > 0
            && let Some(mut first) = self.0.first_entry()
        {
            let taken = needed.min(*first.get());
            needed -= taken;
            *first.get_mut() -= taken;
            if *first.get() == 0 {
                first.remove();
            }
        }
        self.add(end_s, cpus);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_starts_behind_those_that_are_booked() {
        let mut lanes = Lanes::default();
        lanes.add(0.0, 3);
        lanes.add(50.0, 2);
        lanes.book(2, 20.0);
        assert_eq!([1, 2, 4, 9].map(|cpus| lanes.start_s(cpus)), [0.0, 20.0, 50.0, 50.0]);
    }
}
