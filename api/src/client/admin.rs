//! The routes that a federation's admins call.

use reqwest::Method;
use uuid::Uuid;

use super::{Client, ClientError, receive, send};
use crate::admin::{IssuedToken, NewSite, NewToken, NewVo, Rotation, TokenInfo, TokenList, Vo, VoList};
use crate::audit::{AuditFilter, AuditLog};
use crate::name::{SiteName, VoName};
use crate::share::Share;
use crate::site::Site;

impl Client {
    /// Registers a site and returns its token.
    pub async fn add_site(&self, site: &NewSite) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "sites"]).json(site)).await
    }

    /// Registers another federation as a site, and returns its meta-broker's token.
    pub async fn add_peer(&self, peer: &NewSite) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "peers"]).json(peer)).await
    }

    /// Removes a site and revokes its tokens. Its unfinished attempts count as lost.
    pub async fn remove_site(&self, name: &SiteName) -> Result<(), ClientError> {
        send(self.request(Method::DELETE, &["v1", "sites", name.as_str()])).await.map(drop)
    }

    /// A draining site finishes what it has and takes no more. Its operator may call this too.
    pub async fn set_draining(&self, name: &SiteName, draining: bool) -> Result<Site, ClientError> {
        let action = if draining { "drain" } else { "resume" };
        receive(self.request(Method::POST, &["v1", "sites", name.as_str(), action])).await
    }

    /// Registers a VO and returns its first member's token.
    pub async fn add_vo(&self, vo: &NewVo) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "vos"]).json(vo)).await
    }

    pub async fn set_share(&self, name: &VoName, share: Share) -> Result<Vo, ClientError> {
        receive(self.request(Method::PUT, &["v1", "vos", name.as_str(), "share"]).json(&share)).await
    }

    pub async fn vos(&self) -> Result<VoList, ClientError> {
        receive(self.request(Method::GET, &["v1", "vos"])).await
    }

    pub async fn issue_token(&self, token: &NewToken) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "tokens"]).json(token)).await
    }

    pub async fn tokens(&self) -> Result<TokenList, ClientError> {
        receive(self.request(Method::GET, &["v1", "tokens"])).await
    }

    pub async fn revoke_token(&self, id: Uuid) -> Result<TokenInfo, ClientError> {
        receive(self.request(Method::POST, &["v1", "tokens", &id.to_string(), "revoke"])).await
    }

    pub async fn rotate_token(&self, id: Uuid, rotation: Rotation) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "tokens", &id.to_string(), "rotate"]).json(&rotation)).await
    }

    pub async fn audit_log(&self, filter: AuditFilter) -> Result<AuditLog, ClientError> {
        receive(self.request(Method::GET, &["v1", "audit"]).query(&filter)).await
    }
}
