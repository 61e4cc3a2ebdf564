//! `gridmoot admin token`

use anyhow::Result;
use gridmoot_api::admin::{NewToken, Role, Rotation, TokenInfo, TokenList};
use gridmoot_api::client::Client;
use gridmoot_api::name::{SiteName, UserName, VoName};
use uuid::Uuid;

use crate::output::{self, Format};
use crate::units;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Issue a token, and print it
    Add {
        #[command(subcommand)]
        bearer: Bearer,
        /// How long it lasts, as in 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = units::seconds, global = true)]
        expires_in: Option<u32>,
    },
    /// List every token, without its secret
    List,
    /// Replace a token with one for the same bearer, and print the new one
    Rotate {
        id: Uuid,
        /// How much longer the old token works
        #[arg(long, value_name = "DURATION", value_parser = units::seconds, default_value = "1h")]
        grace: u32,
    },
    /// Revoke a token, at once
    Revoke { id: Uuid },
}

#[derive(clap::Subcommand)]
pub enum Bearer {
    /// For a VO's member, who submits jobs
    Member { vo: VoName, user: UserName },
    /// For a site's broker
    Site { site: SiteName },
    /// For a person who runs a site
    Operator { site: SiteName },
    /// For the meta-broker of a federation that has joined as a site
    Peer { site: SiteName },
    /// For a scraper of /metrics
    Metrics,
    /// For another admin
    Admin,
}

impl From<Bearer> for Role {
    fn from(bearer: Bearer) -> Self {
        match bearer {
            Bearer::Member { vo, user } => Self::Member { vo, user },
            Bearer::Site { site } => Self::Site { site },
            Bearer::Operator { site } => Self::Operator { site },
            Bearer::Peer { site } => Self::Peer { site },
            Bearer::Metrics => Self::Metrics,
            Bearer::Admin => Self::Admin,
        }
    }
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add { bearer, expires_in } => {
                let issued = client.issue_token(&NewToken { bearer: bearer.into(), expires_in_s: expires_in }).await?;
                let next_step = format!("To revoke it: gridmoot admin token revoke {}", issued.info.id);
                super::print_token(&issued, format, &next_step)
            }
            Self::List => format.print(&client.tokens().await?, table),
            Self::Rotate { id, grace } => {
                let issued = client.rotate_token(id, Rotation { grace_s: grace }).await?;
                let grace = output::seconds(grace.into());
                super::print_token(&issued, format, &format!("The old one works for at most {grace} more."))
            }
            Self::Revoke { id } => {
                format.print(&client.revoke_token(id).await?, |token| format!("Revoked the token of {}.", token.bearer))
            }
        }
    }
}

fn table(list: &TokenList) -> String {
    let row = |token: &TokenInfo| {
        let state = match (token.revoked_at, token.expires_at) {
            (Some(_), _) => "revoked".into(),
            (None, Some(end)) if end <= chrono::Utc::now() => "expired".into(),
            (None, Some(end)) => format!("valid for {}", output::elapsed(chrono::Utc::now(), Some(end))),
            (None, None) => "valid".into(),
        };
        [token.id.to_string(), token.bearer.to_string(), token.created_at.date_naive().to_string(), state]
    };
    output::table(&["ID", "BEARER", "ISSUED", "STATE"], list.tokens.iter().map(row))
}
