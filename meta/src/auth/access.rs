//! What each role may do. Every rule of authorization is here.

use actix_web::http::StatusCode;
use gridmoot_api::admin::Role;
use gridmoot_api::job::Job;
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_platform::http::HttpError;

use super::Identity;

/// The part of the federation that a person may look at.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    Everything,
    Vo(&'a VoName),
    Site(&'a SiteName),
}

impl<'a> Scope<'a> {
    pub fn vo(self) -> Option<&'a VoName> {
        if let Self::Vo(vo) = self { Some(vo) } else { None }
    }

    pub fn site(self) -> Option<&'a SiteName> {
        if let Self::Site(site) = self { Some(site) } else { None }
    }

    /// A job outside the scope is answered for as if it did not exist.
    pub fn covers(self, job: &Job) -> bool {
        match self {
            Self::Everything => true,
            Self::Vo(vo) => job.vo == *vo,
            Self::Site(site) => job.site.as_ref() == Some(site),
        }
    }
}

impl Identity {
    pub fn admin(&self) -> Result<(), HttpError> {
        self.require(self.role == Role::Admin, "an admin's")
    }

    pub fn member(&self) -> Result<(&VoName, &UserName), HttpError> {
        match &self.role {
            Role::Member { vo, user } => Ok((vo, user)),
            _ => Err(self.forbidden("a VO member's")),
        }
    }

    /// The site that the bearer syncs as.
    pub fn syncing_site(&self) -> Result<&SiteName, HttpError> {
        match &self.role {
            Role::Site { site } | Role::Peer { site } => Ok(site),
            _ => Err(self.forbidden("a site's or a peer's")),
        }
    }

    /// For jobs' states and descriptions, sites and usage.
    pub fn scope(&self) -> Result<Scope<'_>, HttpError> {
        match &self.role {
            Role::Operator { site } => Ok(Scope::Site(site)),
            _ => self.owner_scope().map_err(|_| self.forbidden("a member's, an operator's or an admin's")),
        }
    }

    /// For what jobs produce, which operators do not see.
    pub fn owner_scope(&self) -> Result<Scope<'_>, HttpError> {
        match &self.role {
            Role::Admin => Ok(Scope::Everything),
            Role::Member { vo, .. } => Ok(Scope::Vo(vo)),
            _ => Err(self.forbidden("a member's or an admin's")),
        }
    }

    /// The members of a VO see each other's jobs, but change only their own.
    pub fn owns(&self, vo: &VoName, user: &UserName) -> Result<(), HttpError> {
        let is_owner = self.member().is_ok_and(|member| member == (vo, user));
        self.require(is_owner || self.role == Role::Admin, "the owner's or an admin's")
    }

    pub fn operates(&self, site: &SiteName) -> Result<(), HttpError> {
        let is_operator = matches!(&self.role, Role::Operator { site: own } if own == site);
        self.require(is_operator || self.role == Role::Admin, "that site's operator's or an admin's")
    }

    pub fn reads_metrics(&self) -> Result<(), HttpError> {
        self.require(matches!(self.role, Role::Admin | Role::Metrics), "a metrics or an admin's")
    }

    fn require(&self, allowed: bool, whose: &str) -> Result<(), HttpError> {
        if allowed { Ok(()) } else { Err(self.forbidden(whose)) }
    }

    fn forbidden(&self, whose: &str) -> HttpError {
        HttpError::new(StatusCode::FORBIDDEN, format!("this needs {whose} token, and yours is for: {}", self.role))
    }
}
