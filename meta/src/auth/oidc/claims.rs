//! What a verified token's claims entitle its bearer to.

use actix_web::HttpRequest;
use gridmoot_api::Timestamp;
use gridmoot_api::name::VoName;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Bearer, IssuerConfig, Rejection};

/// What a request does, named as the scope that allows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub enum Action {
    #[strum(serialize = "compute.read")]
    Read,
    #[strum(serialize = "compute.create")]
    Create,
    #[strum(serialize = "compute.modify")]
    Modify,
    #[strum(serialize = "compute.cancel")]
    Cancel,
}

impl Action {
    /// Follows from the route's shape, so that no route can be left without a scope.
    pub fn of(request: &HttpRequest) -> Self {
        if request.method().is_safe() {
            return Self::Read;
        }
        // The router matched this form of the path, in which escaped letters are decoded.
        match request.match_info().as_str().rsplit(['/', ':']).next() {
            Some("cancel") => Self::Cancel,
            Some("rerun" | "resume" | "prune") => Self::Modify,
            _ if request.method() == "DELETE" => Self::Modify,
            _ => Self::Create,
        }
    }
}

/// How much of its role a token carries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Capabilities {
    All,
    Only(Vec<Action>),
}

impl Capabilities {
    pub fn allow(&self, action: Action) -> bool {
        match self {
            Self::All => true,
            Self::Only(actions) => actions.contains(&action),
        }
    }
}

#[derive(Deserialize)]
pub struct Claims {
    sub: String,
    exp: f64,
    #[serde(default)]
    scope: String,
    #[serde(rename = "wlcg.ver")]
    wlcg_version: Option<String>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Claims {
    pub fn into_bearer(self, issuer: &IssuerConfig) -> Result<Bearer, Rejection> {
        if self.wlcg_version.as_ref().is_some_and(|version| version.split('.').next() != Some("1")) {
            return Err(Rejection::Version);
        }
        let claim = if self.wlcg_version.is_some() { "wlcg.groups" } else { &issuer.groups_claim };
        let mut groups =
            self.others.get(claim).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);

        // A token with any capability is authorized by its scopes alone; its groups only say which VO it acts for.
        let scopes = self.scope.split(' ');
        let (vo, capabilities) = if scopes.clone().any(is_capability) {
            let root = |group: &str| vo_of(issuer, group).or_else(|| vo_of(issuer, group.split('/').nth(1)?));
            let sole = issuer.vos.first().filter(|_| issuer.vos.len() == 1);
            (groups.find_map(root).or(sole), Capabilities::Only(scopes.flat_map(str::parse).collect()))
        } else {
            (groups.find_map(|group| vo_of(issuer, group)), Capabilities::All)
        };
        // Subjects are unique only within an issuer.
        let user = format!("{}@{}", self.sub, issuer.url.split_once("://").map_or(&*issuer.url, |(_, rest)| rest));
        Ok(Bearer {
            vo: vo.ok_or(Rejection::NoVo)?.clone(),
            user: user.parse().map_err(|_| Rejection::Malformed("its subject is not usable as a name".into()))?,
            capabilities,
            expires_at: Timestamp::from_timestamp(self.exp as i64, 0),
        })
    }
}

fn is_capability(scope: &str) -> bool {
    scope.starts_with("compute.") || scope.starts_with("storage.")
}

/// Membership of a subgroup does not imply membership of the VO.
fn vo_of<'a>(issuer: &'a IssuerConfig, group: &str) -> Option<&'a VoName> {
    let name = group.strip_prefix('/').unwrap_or(group);
    issuer.groups.get(group).or_else(|| issuer.vos.iter().find(|vo| vo.as_str() == name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entitlement(vos: &[&str], mut claims: Value) -> Result<(String, Capabilities), Rejection> {
        let issuer =
            json!({"url": "https://id.example", "audiences": ["us"], "vos": vos, "groups": {"/x/ops": vos[0]}});
        claims["sub"] = "ada".into();
        claims["exp"] = 1.into();
        let bearer = Claims::deserialize(claims).unwrap().into_bearer(&IssuerConfig::deserialize(issuer).unwrap())?;
        assert_eq!(bearer.user.as_str(), "ada@id.example");
        Ok((bearer.vo.to_string(), bearer.capabilities))
    }

    #[test]
    fn the_first_group_that_is_a_vo_of_the_issuer_decides() {
        let wlcg = |groups: &[&str]| entitlement(&["cms", "atlas"], json!({"wlcg.ver": "1.2", "wlcg.groups": groups}));
        assert_eq!(wlcg(&["/lhcb", "/atlas", "/cms"]), Ok(("atlas".into(), Capabilities::All)));
        assert_eq!(wlcg(&["/x/ops"]), Ok(("cms".into(), Capabilities::All)));
        assert_eq!(wlcg(&["/cms/higgs", "/lhcb"]), Err(Rejection::NoVo));
        assert_eq!(entitlement(&["cms"], json!({"groups": ["cms"], "scope": "openid"})).unwrap().0, "cms");
        assert_eq!(entitlement(&["cms"], json!({"scope": "openid"})), Err(Rejection::NoVo));
        assert_eq!(entitlement(&["cms"], json!({"wlcg.ver": "2.0", "wlcg.groups": ["/cms"]})), Err(Rejection::Version));
    }

    #[test]
    fn a_token_with_any_capability_gets_nothing_from_its_groups() {
        let scoped = |vos: &[&str], scope: &str, groups: &[&str]| {
            entitlement(vos, json!({"wlcg.ver": "1.0", "scope": scope, "wlcg.groups": groups}))
        };
        let only = |vo: &str, actions: &[Action]| Ok((vo.to_owned(), Capabilities::Only(actions.into())));
        assert_eq!(scoped(&["cms"], "storage.read:/", &["/cms"]), only("cms", &[]));
        assert_eq!(scoped(&["cms"], "openid compute.read", &[]), only("cms", &[Action::Read]));
        assert_eq!(scoped(&["cms", "atlas"], "compute.create", &["/atlas/prod"]), only("atlas", &[Action::Create]));
        assert_eq!(scoped(&["cms", "atlas"], "compute.create", &[]), Err(Rejection::NoVo));
    }
}
