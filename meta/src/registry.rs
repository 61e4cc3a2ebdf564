//! The changes that admins make to sites, VOs and tokens. Each commits together with its audit entry, and is in
//! force by the time it returns.

use std::fmt::Display;

use actix_web::http::StatusCode;
use chrono::TimeDelta;
use gridmoot_api::admin::{IssuedToken, NewToken, NewVo, Role, Rotation, TokenInfo, Vo};
use gridmoot_api::audit::AuditAction;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::share::Share;
use gridmoot_platform::database::{DatabaseError, json};
use gridmoot_platform::http::HttpError;
use uuid::Uuid;

use crate::app::App;
use crate::auth::{Identity, secret};
use crate::engine::calls::Refresh;
use crate::store::{self, Connection, audit, mail, now, sites, tokens, vos};

/// Why a change was not made.
#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("there is already a site named {0}")]
    SiteExists(SiteName),
    #[error("there is already a VO named {0}")]
    VoExists(VoName),
    #[error("there is no site named {0}")]
    NoSuchSite(SiteName),
    #[error("there is no VO named {0}")]
    NoSuchVo(VoName),
    #[error("there is no token with the id {0}")]
    NoSuchToken(Uuid),
    #[error("the token {0} has been revoked; issue a new one")]
    Revoked(Uuid),
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

impl From<RegistryError> for HttpError {
    fn from(error: RegistryError) -> Self {
        use RegistryError::*;
        match error {
            SiteExists(_) | VoExists(_) | Revoked(_) => Self::new(StatusCode::CONFLICT, error.to_string()),
            NoSuchSite(_) | NoSuchVo(_) | NoSuchToken(_) => Self::not_found(error.to_string()),
            Database(error) => error.into(),
        }
    }
}

type Changed<T> = Result<T, RegistryError>;

/// One change, in a transaction on a connection of its own: dropping it part-way rolls it back.
pub struct Change<'a> {
    app: &'a App,
    actor: &'a Identity,
    db: Connection,
}

impl<'a> Change<'a> {
    pub async fn begin(app: &'a App, actor: &'a Identity) -> Changed<Self> {
        let mut db = app.database.dedicated().await?;
        store::begin(&mut db).await?;
        Ok(Self { app, actor, db })
    }

    /// `bearer` makes the role of its first token.
    pub async fn add_site(mut self, name: SiteName, bearer: fn(SiteName) -> Role) -> Changed<IssuedToken> {
        if !sites::insert(&mut self.db, &name).await? {
            return Err(RegistryError::SiteExists(name));
        }
        let token = self.mint(&bearer(name), None).await?;
        self.commit(AuditAction::AddSite, &token.info.bearer).await.map(|()| token)
    }

    pub async fn remove_site(mut self, name: SiteName) -> Changed<()> {
        if !sites::delete(&mut self.db, &name).await? {
            return Err(RegistryError::NoSuchSite(name));
        }
        tokens::revoke_for_site(&mut self.db, &name).await?;
        self.commit(AuditAction::RemoveSite, name).await
    }

    pub async fn set_draining(mut self, name: &SiteName, draining: bool) -> Changed<()> {
        if !sites::set_draining(&mut self.db, name, draining).await? {
            return Err(RegistryError::NoSuchSite(name.clone()));
        }
        self.commit(if draining { AuditAction::DrainSite } else { AuditAction::ResumeSite }, name).await
    }

    pub async fn add_vo(mut self, NewVo { name, user }: NewVo) -> Changed<IssuedToken> {
        if !vos::insert(&mut self.db, &name).await? {
            return Err(RegistryError::VoExists(name));
        }
        let user = user.unwrap_or_else(|| name.as_str().parse().expect("a VO's name is a valid user's name"));
        let token = self.mint(&Role::Member { vo: name.clone(), user }, None).await?;
        self.commit(AuditAction::AddVo, name).await.map(|()| token)
    }

    pub async fn set_share(mut self, name: VoName, share: Share) -> Changed<Vo> {
        let vo = vos::set_share(&mut self.db, &name, share).await?.ok_or(RegistryError::NoSuchVo(name))?;
        self.commit(AuditAction::SetShare, format!("{} {}", vo.name, json(&share))).await.map(|()| vo)
    }

    pub async fn issue_token(mut self, NewToken { bearer, expires_in_s }: NewToken) -> Changed<IssuedToken> {
        let token = self.mint(&bearer, expires_in_s.map(|seconds| TimeDelta::seconds(seconds.into()))).await?;
        self.commit(AuditAction::IssueToken, describe(&token.info)).await.map(|()| token)
    }

    pub async fn rotate_token(mut self, id: Uuid, rotation: Rotation) -> Changed<IssuedToken> {
        let mut old = tokens::by_id(&mut self.db, id).await?.ok_or(RegistryError::NoSuchToken(id))?;
        if old.revoked_at.is_some() {
            return Err(RegistryError::Revoked(id));
        }
        let new = self.mint(&old.bearer, old.expires_at.map(|expiry| expiry - old.created_at)).await?;
        let grace_ends = now() + TimeDelta::seconds(rotation.grace_s.into());
        old.expires_at = Some(old.expires_at.map_or(grace_ends, |expiry| expiry.min(grace_ends)));
        tokens::update(&mut self.db, &old).await?;
        self.commit(AuditAction::RotateToken, format!("{}, for {}", describe(&old), new.info.id)).await.map(|()| new)
    }

    pub async fn revoke_token(mut self, id: Uuid) -> Changed<TokenInfo> {
        let mut token = tokens::by_id(&mut self.db, id).await?.ok_or(RegistryError::NoSuchToken(id))?;
        token.revoked_at.get_or_insert_with(now);
        tokens::update(&mut self.db, &token).await?;
        self.commit(AuditAction::RevokeToken, describe(&token)).await.map(|()| token)
    }

    async fn mint(&mut self, bearer: &Role, lifetime: Option<TimeDelta>) -> Changed<IssuedToken> {
        if let Role::Member { vo, .. } = bearer
            && !vos::exists(&mut self.db, vo).await?
        {
            return Err(RegistryError::NoSuchVo(vo.clone()));
        }
        if let Some(site) = bearer.site()
            && !sites::pin(&mut self.db, site).await?
        {
            return Err(RegistryError::NoSuchSite(site.clone()));
        }
        let token = secret::generate();
        let info = tokens::insert(&mut self.db, &secret::hash(&token), bearer, lifetime).await?;
        Ok(IssuedToken { token, info })
    }

    async fn commit(mut self, action: AuditAction, subject: impl Display) -> Changed<()> {
        audit::record(&mut self.db, self.actor, action, &subject.to_string()).await?;
        mail::announce_registry(&mut self.db).await?;
        store::commit(&mut self.db).await?;
        tracing::info!(actor = %self.actor.role, %action, %subject, "the federation has changed");
        self.app.tokens.clear();
        // An engine that misses this call reads the change as it starts again.
        self.app.engine.call(Refresh).await.ok();
        Ok(())
    }
}

fn describe(token: &TokenInfo) -> String {
    format!("{} ({})", token.id, token.bearer)
}
