//! The quantities that jobs compete for.

use std::ops::{Add, AddAssign, Neg, Sub, SubAssign};

use gridmoot_api::spec::Resources;

/// CPUs, memory and GPUs, summed over nodes. What is free goes below zero when nodes fail under running jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amount {
    pub cpus: i64,
    pub memory_mb: i64,
    pub gpus: i64,
}

impl Amount {
    pub const ZERO: Self = Self::cpus(0);

    /// CPUs alone.
    pub const fn cpus(cpus: i64) -> Self {
        Self { cpus, memory_mb: 0, gpus: 0 }
    }

    /// Whether `free` has enough of everything that this asks for.
    #[inline]
    pub fn fits_in(self, free: Self) -> bool {
        self.cpus <= free.cpus && self.memory_mb <= free.memory_mb.max(0) && self.gpus <= free.gpus.max(0)
    }

    /// The lesser of each quantity.
    #[inline]
    pub fn least(self, other: Self) -> Self {
        self.combine(other, i64::min)
    }

    #[inline]
    pub(super) fn has_negative(self) -> bool {
        (self.cpus | self.memory_mb | self.gpus) < 0
    }

    #[inline]
    fn combine(self, other: Self, by: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            cpus: by(self.cpus, other.cpus),
            memory_mb: by(self.memory_mb, other.memory_mb),
            gpus: by(self.gpus, other.gpus),
        }
    }
}

impl From<&Resources> for Amount {
    fn from(resources: &Resources) -> Self {
        // Far above any machine, and low enough that sums over a queue cannot overflow.
        const CEILING: u64 = 1 << 40;
        let total = |each: u64| each.saturating_mul(resources.nodes.into()).min(CEILING) as i64;
        Self {
            cpus: total(resources.cpus.into()),
            memory_mb: total(resources.memory_mb),
            gpus: total(resources.gpus.into()),
        }
    }
}

impl Add for Amount {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.combine(other, i64::add)
    }
}

impl Sub for Amount {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.combine(other, i64::sub)
    }
}

impl Neg for Amount {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self::ZERO - self
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Amount {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
