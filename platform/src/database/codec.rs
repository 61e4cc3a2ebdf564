//! How the API's types are kept in text columns.

use std::error::Error;
use std::str::FromStr;

use diesel::deserialize::{self, FromSql, FromSqlRow};
use diesel::pg::{Pg, PgValue};
use diesel::sql_types::Text;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value kept in its text form, such as a name or a state.
#[derive(Debug, FromSqlRow)]
pub struct Parsed<T>(pub T);

impl<T: FromStr<Err: Error + Send + Sync + 'static>> FromSql<Text, Pg> for Parsed<T> {
    fn from_sql(value: PgValue<'_>) -> deserialize::Result<Self> {
        Ok(Self(str::from_utf8(value.as_bytes())?.parse()?))
    }
}

/// A value kept as JSON text. `jsonb` would cost a parse on every write, and cannot hold `\u0000`.
#[derive(Debug, FromSqlRow)]
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromSql<Text, Pg> for Json<T> {
    fn from_sql(value: PgValue<'_>) -> deserialize::Result<Self> {
        Ok(Self(serde_json::from_slice(value.as_bytes())?))
    }
}

/// The text that [`Json`] reads back.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types have string keys")
}
