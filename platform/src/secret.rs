//! The secrets of Gridmoot's own tokens. They are 256 random bits, so a fast hash protects them well enough.

use sha2::{Digest, Sha256};

/// Lets people and secret scanners tell what a leaked string is.
const PREFIX: &str = "gm_";

/// All that is stored of a secret.
pub type Hash = [u8; 32];

pub fn generate() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}
