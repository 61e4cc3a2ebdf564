//! The changes that operators make. Each is audited, then stored, then applied.

use chrono::{TimeDelta, Utc};
use gridmoot_api::cluster::profile::Profile;
use gridmoot_api::cluster::{AuditEntry, Change, Changed, Holder};
use gridmoot_api::id::JobId;
use gridmoot_api::limits::LABEL_BYTES;
use gridmoot_api::name::{NodeName, UserName};
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::HttpError;
use gridmoot_platform::secret;

use super::Cluster;
use super::access::Grant;
use super::member::NodeRecord;
use super::runs::spool_failure;

impl Cluster {
    pub(super) async fn audit(&self, operator: UserName, action: String) -> Result<(), HttpError> {
        tracing::info!(%operator, ?action, "an operator acts");
        Ok(self.store.audit(&AuditEntry { at: Utc::now(), operator, action }).await?)
    }

    pub(super) async fn change(&self, operator: UserName, change: Change) -> Result<Changed, HttpError> {
        check(&change)?;
        let _changing = self.changing.lock().await;
        self.audit(operator, describe(&change)).await?;
        match change {
            Change::Add { holder, expires_in_s } => return self.add(holder, expires_in_s).await,
            Change::Remove { holder } => self.remove(holder).await?,
            Change::Drain { nodes, reason } => self.set_drained(&nodes, Some(reason)).await?,
            Change::Resume { nodes } => self.set_drained(&nodes, None).await?,
            Change::Kill { job } => self.kill(job)?,
            Change::Profile { app, profile } => self.set_profile(app, profile).await?,
        }
        Ok(Changed::default())
    }

    async fn add(&self, holder: Holder, expires_in_s: Option<u32>) -> Result<Changed, HttpError> {
        if let Holder::Node(name) = &holder
            && self.state().index_of(name).is_err()
        {
            self.set_record(NodeRecord::new(name.clone())).await?;
        }
        let token = secret::generate();
        let grant =
            Grant { holder, expires_at: expires_in_s.map(|seconds| Utc::now() + TimeDelta::seconds(seconds.into())) };
        self.store.save_token(&secret::hash(&token), &grant).await?;
        let tokens = &mut self.state().tokens;
        tokens.retain(|_, other| other.holder != grant.holder);
        tokens.insert(secret::hash(&token), grant);
        Ok(Changed { token: Some(token) })
    }

    async fn remove(&self, holder: Holder) -> Result<(), HttpError> {
        self.store.forget_token(&holder).await?;
        let revoked = self.state().tokens.extract_if(|_, grant| grant.holder == holder).count();
        let Holder::Node(name) = &holder else {
            return (revoked > 0).then_some(()).ok_or_else(|| HttpError::not_found(format!("there is no {holder}")));
        };
        let node = self.state().index_of(name)?;
        self.set_record(NodeRecord::new(name.clone())).await?;
        self.give_up_jobs_of(node, "was removed").await?;
        self.store.forget_node(name).await?;
        self.state().names.remove(name);
        Ok(())
    }

    async fn set_drained(&self, names: &[NodeName], reason: Option<String>) -> Result<(), HttpError> {
        let nodes = self.state().select(names)?;
        for node in nodes {
            let record = self.state().members[node].record.clone();
            self.set_record(NodeRecord { drained: reason.clone(), ..record }).await?;
        }
        Ok(())
    }

    fn kill(&self, job: JobId) -> Result<(), HttpError> {
        let state = self.state();
        let work = state.work.values().find(|work| work.batch.attempt.job == job && work.is_claimed);
        let batch = &work.ok_or_else(|| HttpError::not_found(format!("the job {job} is not running here")))?.batch;
        batch.workplace.request_cancel(batch.attempt).map_err(spool_failure)?;
        state.wake_nodes_of(batch.attempt);
        Ok(())
    }

    async fn set_profile(&self, app: String, profile: Option<Profile>) -> Result<(), HttpError> {
        let Some(profile) = profile else {
            self.store.forget_profile(&app).await?;
            let forgotten = self.state().profiles.remove(&app);
            return forgotten.map(drop).ok_or_else(|| HttpError::not_found(format!("the app {app} has no profile")));
        };
        profile.validate().map_err(|error| FieldError::new("profile", error))?;
        self.store.save_profile(&app, &profile).await?;
        self.state().profiles.insert(app, profile);
        Ok(())
    }
}

/// Text that is refused stays out of the audit.
fn check(change: &Change) -> Result<(), FieldError> {
    match change {
        Change::Drain { reason, .. } if reason.len() > LABEL_BYTES => {
            Err(FieldError::new("reason", format!("is over {LABEL_BYTES} bytes")))
        }
        Change::Profile { app, .. } if app.len() > LABEL_BYTES || app.contains(char::is_control) => {
            Err(FieldError::new("app", format!("use up to {LABEL_BYTES} bytes without control characters")))
        }
        _ => Ok(()),
    }
}

fn describe(change: &Change) -> String {
    match change {
        Change::Add { holder, .. } => format!("issue a token to {holder}"),
        Change::Remove { holder } => format!("remove {holder}"),
        Change::Drain { nodes, reason } => format!("drain {}: {reason}", listed(nodes)),
        Change::Resume { nodes } => format!("resume {}", listed(nodes)),
        Change::Kill { job } => format!("kill {job}"),
        Change::Profile { app, profile: Some(_) } => format!("keep a profile for {app}"),
        Change::Profile { app, profile: None } => format!("forget the profile of {app}"),
    }
}

pub fn listed(nodes: &[NodeName]) -> String {
    match nodes {
        [] => "all nodes".into(),
        _ => nodes.iter().map(NodeName::as_str).collect::<Vec<_>>().join(","),
    }
}
