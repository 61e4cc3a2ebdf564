//! Who has used how much: the accounts of VOs and of their users.

use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::share::Share;
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use super::habits::Habits;
use super::health::{Backoff, Fading};
use crate::Job;
use crate::prediction::Label;

/// How many times another's usage must be one's own for them to count as crowding one out.
const FAR_ABOVE: f64 = 2.0;

pub struct Shares {
    half_life: Seconds,
    pub vos: Vec<Vo>,
    pub users: Vec<User>,
    vo_places: FxHashMap<VoName, usize>,
}

pub struct Vo {
    pub name: VoName,
    pub share: Share,
    /// The user who held the most CPUs when last given a job.
    foremost: Option<usize>,
    account: Account,
    user_places: FxHashMap<UserName, usize>,
}

pub struct User {
    pub vo: usize,
    pub label: Label,
    pub habits: Habits,
    /// Sites where the user's last jobs failed fast.
    pub mishaps: Vec<(usize, Backoff)>,
    /// Finished runs, and when they may next have the user's waiting jobs predicted afresh.
    pub runs: u64,
    pub predict_at: Time,
    account: Account,
}

#[derive(Default)]
struct Account {
    /// CPU-seconds.
    used: Fading,
    /// Predicted for attempts that are open.
    promised: i128,
    held_cpus: u64,
    held_jobs: u64,
}

impl Shares {
    pub fn new(half_life: Seconds) -> Self {
        Self { half_life, vos: Vec::new(), users: Vec::new(), vo_places: FxHashMap::default() }
    }

    pub fn vo(&mut self, name: &VoName) -> usize {
        if let Some(&place) = self.vo_places.get(name) {
            return place;
        }
        let (share, foremost, account, user_places) = Default::default();
        self.vos.push(Vo { name: name.clone(), share, foremost, account, user_places });
        self.vo_places.insert(name.clone(), self.vos.len() - 1);
        self.vos.len() - 1
    }

    pub fn user(&mut self, job: &Job) -> usize {
        self.find_user(job).unwrap_or_else(|| {
            let (vo, (habits, mishaps, runs, predict_at, account)) = (self.vo(&job.vo), Default::default());
            self.vos[vo].user_places.insert(job.user.clone(), self.users.len());
            self.users.push(User { vo, label: job.owner(), habits, mishaps, runs, predict_at, account });
            self.users.len() - 1
        })
    }

    pub fn find_vo(&self, name: &VoName) -> Option<usize> {
        self.vo_places.get(name).copied()
    }

    pub fn find_user(&self, job: &Job) -> Option<usize> {
        self.vos[self.find_vo(&job.vo)?].user_places.get(&job.user).copied()
    }

    /// Counts an attempt that a site has been given.
    pub fn open(&mut self, user: usize, cpus: u32, predicted: Seconds) {
        self.hold(user, cpus, predicted, 1);
        let foremost = &mut self.vos[self.users[user].vo].foremost;
        if foremost.is_none_or(|other| self.users[other].account.held_cpus < self.users[user].account.held_cpus) {
            *foremost = Some(user);
        }
    }

    /// Undoes `open`.
    pub fn close(&mut self, user: usize, cpus: u32, predicted: Seconds) {
        self.hold(user, cpus, predicted, -1);
    }

    pub fn charge(&mut self, user: usize, at: Time, cpu_seconds: f64) {
        let user = &mut self.users[user];
        user.account.used.add(at, self.half_life, cpu_seconds);
        self.vos[user.vo].account.used.add(at, self.half_life, cpu_seconds);
    }

    pub fn user_usage(&self, now: Time, user: usize) -> f64 {
        self.usage(now, &self.users[user].account)
    }

    /// The VO with the least of this is furthest below its share.
    pub fn vo_standing(&self, now: Time, vo: usize) -> (bool, f64) {
        let Vo { share, account, .. } = &self.vos[vo];
        (share.weight == 0, self.usage(now, account) / f64::from(share.weight.max(1)))
    }

    /// CPUs held by those far further above their share than this user: other VOs, and any fellow user who has most
    /// of the VO's CPUs and jobs.
    pub fn crowding(&self, now: Time, user: usize) -> u64 {
        let own = self.users[user].vo;
        let (spare, standing) = self.vo_standing(now, own);
        let others =
            (0..self.vos.len()).filter(|&vo| vo != own && self.vo_standing(now, vo) > (spare, FAR_ABOVE * standing));
        let fellow = self.vos[own].foremost.map(|other| &self.users[other].account).filter(|other| {
            let all = &self.vos[own].account;
            other.held_cpus * 4 > all.held_cpus * 3
                && other.held_jobs * 4 > all.held_jobs * 3
                && self.usage(now, other) > FAR_ABOVE * self.user_usage(now, user)
        });
        others.map(|vo| &self.vos[vo].account).chain(fellow).map(|account| account.held_cpus).sum()
    }

    fn usage(&self, now: Time, account: &Account) -> f64 {
        account.used.get(now, self.half_life) + account.promised as f64
    }

    fn hold(&mut self, user: usize, cpus: u32, predicted: Seconds, sign: i64) {
        let (user, area) = (&mut self.users[user], i128::from(sign * predicted) * i128::from(cpus));
        let vo = &mut self.vos[user.vo];
        for account in [&mut user.account, &mut vo.account] {
            account.promised += area;
            account.held_cpus = account.held_cpus.saturating_add_signed(sign * i64::from(cpus));
            account.held_jobs = account.held_jobs.saturating_add_signed(sign);
        }
    }
}

impl Vo {
    /// The limit that leaves no room for the job, and what it counts.
    pub fn full_quota(&self, job: &Job) -> Option<(u64, &'static str)> {
        let cpus =
            self.share.max_cpus.filter(|limit| self.account.held_cpus + u64::from(job.resources.total_cpus()) > *limit);
        let jobs = self.share.max_jobs.filter(|limit| self.account.held_jobs >= *limit);
        cpus.map(|limit| (limit, "CPUs")).or(jobs.map(|limit| (limit, "jobs")))
    }

    /// Whether no job at all has room.
    pub fn is_at_quota(&self) -> bool {
        self.share.max_cpus.is_some_and(|limit| self.account.held_cpus >= limit)
            || self.share.max_jobs.is_some_and(|limit| self.account.held_jobs >= limit)
    }

    pub fn has_quota(&self) -> bool {
        self.share.max_cpus.is_some() || self.share.max_jobs.is_some()
    }
}
