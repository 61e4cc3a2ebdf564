//! Reads request bodies so that an error names the field at fault.

use serde::de::DeserializeOwned;

use crate::problem::FieldError;

/// Parses a JSON body. An error outside any field is blamed on `body`.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, FieldError> {
    // Tracking the path costs time, so only a body that failed is read with it.
    serde_json::from_slice(body).map_err(|error| {
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(body));
        let path = tracked.err().map(|error| error.path().to_string()).filter(|path| !matches!(&**path, "." | "?"));
        FieldError::new(path.unwrap_or_else(|| "body".into()), error)
    })
}
