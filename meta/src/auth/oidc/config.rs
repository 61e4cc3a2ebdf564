//! The `[[issuer]]` tables of the meta-broker's configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gridmoot_api::name::VoName;
use serde::Deserialize;

/// An outside issuer of tokens that this federation trusts.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    /// Exactly as it stands in the `iss` claim.
    pub url: String,
    /// The names by which its tokens address this federation.
    pub audiences: Vec<String>,
    /// The VOs that it may speak for.
    pub vos: Vec<VoName>,
    /// Groups whose members belong to one of `vos`, besides the group that has the VO's own name.
    #[serde(default)]
    pub groups: BTreeMap<String, VoName>,
    /// Where a plain OIDC token lists its bearer's groups. A WLCG token has them in `wlcg.groups`.
    #[serde(default = "usual_groups_claim")]
    pub groups_claim: String,
    /// The authority of its certificate, if the machine does not already trust it.
    pub ca_file: Option<PathBuf>,
}

fn usual_groups_claim() -> String {
    "groups".into()
}
