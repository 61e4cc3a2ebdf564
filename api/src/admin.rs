//! Tokens, VOs and the registration of sites.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::Timestamp;
use crate::name::{SiteName, UserName, VoName};
use crate::share::Share;

/// What a token's bearer is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Role {
    /// Submits jobs for a VO, and sees that VO's jobs.
    #[strum(to_string = "member {user} of {vo}")]
    Member { vo: VoName, user: UserName },
    /// A site broker: it may only sync, and only about its own attempts.
    #[strum(to_string = "site {site}")]
    Site { site: SiteName },
    /// A person who runs a site.
    #[strum(to_string = "operator of {site}")]
    Operator { site: SiteName },
    /// Another meta-broker: it syncs as the site of this name.
    #[strum(to_string = "peer {site}")]
    Peer { site: SiteName },
    /// Reads `/metrics` and nothing else.
    #[strum(to_string = "metrics")]
    Metrics,
    #[strum(to_string = "admin")]
    Admin,
}

impl Role {
    /// The site that the token belongs to, and is revoked with.
    pub fn site(&self) -> Option<&SiteName> {
        match self {
            Self::Site { site } | Self::Operator { site } | Self::Peer { site } => Some(site),
            Self::Member { .. } | Self::Metrics | Self::Admin => None,
        }
    }
}

/// Asks for a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub bearer: Role,
    /// Without this, the token lasts until it is revoked.
    pub expires_in_s: Option<u32>,
}

/// Replaces a token with one for the same bearer and the same length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// How much longer the old token works, so that its bearer can change over.
    pub grace_s: u32,
}

/// What is known of a token. Its secret is stored only as a hash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: Uuid,
    pub bearer: Role,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

/// A new token: the only time its secret is shown. It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    pub tokens: Vec<TokenInfo>,
}

/// Registers a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSite {
    pub name: SiteName,
}

/// Registers a VO and its first member.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVo {
    pub name: VoName,
    /// The first member's name. The default is the VO's own.
    pub user: Option<UserName>,
}

/// A registered VO.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Vo {
    pub name: VoName,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    pub share: Share,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VoList {
    pub vos: Vec<Vo>,
}
