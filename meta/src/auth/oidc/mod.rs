//! Bearer tokens from outside issuers: the WLCG Common JWT Profile, and plain OpenID Connect.

mod claims;
mod config;
mod keys;

use actix_web::http::StatusCode;
use anyhow::{Context, ensure};
use gridmoot_api::Timestamp;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_platform::http::HttpError;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde::Deserialize;

use self::claims::Claims;
pub use self::claims::{Action, Capabilities};
pub use self::config::IssuerConfig;
use self::keys::Keys;

/// The audience of a WLCG token that is meant for every service.
const ANY_AUDIENCE: &str = "https://wlcg.cern.ch/jwt/v1/any";

/// Who a good token says its bearer is.
#[derive(Debug, PartialEq)]
pub struct Bearer {
    pub vo: VoName,
    pub user: UserName,
    pub capabilities: Capabilities,
    pub expires_at: Option<Timestamp>,
}

/// Why a token is not accepted.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the token is malformed: {0}")]
    Malformed(String),
    #[error("the token must be signed with RS256 or ES256, and name its key in `kid`")]
    Algorithm,
    #[error("this federation does not trust the token's issuer")]
    Issuer,
    #[error("the token's issuer has no key with its `kid`")]
    UnknownKey,
    #[error("the keys of the token's issuer cannot be fetched just now")]
    KeysUnavailable,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    Early,
    #[error("the token's audience is not this federation")]
    Audience,
    #[error("the token follows a major version of the WLCG profile other than 1")]
    Version,
    #[error("the token names none of the VOs that its issuer speaks for")]
    NoVo,
}

impl From<jsonwebtoken::errors::Error> for Rejection {
    fn from(error: jsonwebtoken::errors::Error) -> Self {
        match error.kind() {
            ErrorKind::ExpiredSignature => Self::Expired,
            ErrorKind::ImmatureSignature => Self::Early,
            ErrorKind::InvalidAudience => Self::Audience,
            ErrorKind::InvalidSignature => Self::Signature,
            _ => Self::Malformed(error.to_string()),
        }
    }
}

impl From<Rejection> for HttpError {
    fn from(rejection: Rejection) -> Self {
        let status = match rejection {
            Rejection::KeysUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Rejection::NoVo => StatusCode::FORBIDDEN,
            _ => StatusCode::UNAUTHORIZED,
        };
        Self::new(status, rejection.to_string())
    }
}

/// The configured issuers, with their keys.
pub struct Issuers(Vec<(IssuerConfig, Keys)>);

impl Issuers {
    /// Fetches nothing: keys are asked for when a token first needs them.
    pub fn new(configs: &[IssuerConfig]) -> anyhow::Result<Self> {
        let issuer = |config: &IssuerConfig| {
            ensure!(!config.audiences.is_empty() && !config.vos.is_empty(), "it needs `audiences` and `vos`");
            ensure!(config.groups.values().all(|vo| config.vos.contains(vo)), "`groups` names a VO outside `vos`");
            Ok((config.clone(), Keys::new(config)?))
        };
        let issuers = configs.iter().map(|config| issuer(config).with_context(|| format!("the issuer {}", config.url)));
        issuers.collect::<anyhow::Result<_>>().map(Self)
    }

    /// Gridmoot's own tokens have no dots.
    pub fn is_jwt(token: &str) -> bool {
        token.contains('.')
    }

    pub async fn verify(&self, token: &str) -> Result<Bearer, Rejection> {
        #[derive(Deserialize)]
        struct Unverified {
            iss: String,
        }
        let header = jsonwebtoken::decode_header(token).map_err(|_| Rejection::Algorithm)?;
        let (Algorithm::RS256 | Algorithm::ES256, Some(key_id)) = (header.alg, &header.kid) else {
            return Err(Rejection::Algorithm);
        };
        // The issuer is checked before any request, so that a token cannot choose an address for us to call.
        let Unverified { iss } = jsonwebtoken::dangerous::insecure_decode_claims(token)?;
        let (config, keys) = self.0.iter().find(|(config, _)| config.url == iss).ok_or(Rejection::Issuer)?;

        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "aud", "sub"]);
        validation.aud = Some(config.audiences.iter().cloned().chain([ANY_AUDIENCE.into()]).collect());
        validation.validate_nbf = true;
        let claims: Claims = jsonwebtoken::decode(token, &keys.find(key_id).await?, &validation)?.claims;
        claims.into_bearer(config)
    }
}
