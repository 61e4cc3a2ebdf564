//! Names of sites, VOs and users. They are checked once, on the way in, and cheap to clone.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a name was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid {kind} name: {rule}")]
pub struct InvalidName {
    kind: &'static str,
    name: String,
    rule: &'static str,
}

const LABEL_RULE: &str = "use 1 to 64 letters, digits, '.', '_' or '-', starting with a letter or digit";
const USER_RULE: &str = "use 1 to 255 bytes without control characters";

/// Safe in a path, a URL and a metric label.
fn is_label(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter))
}

/// Wider than a label, because outside token issuers choose their subjects.
fn is_user(text: &str) -> bool {
    (1..=255).contains(&text.len()) && !text.contains(char::is_control)
}

macro_rules! name_type {
    ($(#[$doc:meta])* $name:ident, $kind:literal, $is_valid:ident, $rule:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if $is_valid(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(InvalidName { kind: $kind, name: text.chars().take(80).collect(), rule: $rule })
                }
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

name_type!(
    /// A site, or a peer federation that shows itself as one.
    SiteName, "site", is_label, LABEL_RULE
);
name_type!(
    /// A virtual organization.
    VoName, "VO", is_label, LABEL_RULE
);
name_type!(
    /// A machine of a cluster.
    NodeName, "node", is_label, LABEL_RULE
);
name_type!(
    /// A member of a VO.
    UserName, "user", is_user, USER_RULE
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_name_cannot_be_a_path_or_a_flag() {
        assert_eq!("north-2.example".parse::<SiteName>().unwrap().as_str(), "north-2.example");
        for name in ["", "..", "a/b", "-x", "a b", "é", &"a".repeat(65)] {
            assert!(name.parse::<SiteName>().is_err(), "{name}");
        }
    }
}
