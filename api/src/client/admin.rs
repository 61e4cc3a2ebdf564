//! The routes that a federation's admins call.

use reqwest::Method;
use uuid::Uuid;

use super::{Client, ClientError, receive, send};
use crate::admin::{IssuedToken, NewSite, NewToken, NewVo, TokenInfo, TokenList, VoList};
use crate::name::SiteName;

impl Client {
    /// Registers a site and returns its token.
    pub async fn add_site(&self, site: &NewSite) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "sites"]).json(site)).await
    }

    /// Removes a site and revokes its tokens. Its unfinished attempts count as lost.
    pub async fn remove_site(&self, name: &SiteName) -> Result<(), ClientError> {
        send(self.request(Method::DELETE, &["v1", "sites", name.as_str()])).await.map(drop)
    }

    /// Registers a VO and returns its first member's token.
    pub async fn add_vo(&self, vo: &NewVo) -> Result<IssuedToken, ClientError> {
        receive(self.request(Method::POST, &["v1", "vos"]).json(vo)).await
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
}
