//! The record of stored files. A row is made before its object and deleted after it, so a crash strands no object.

use std::collections::BTreeMap;

use diesel::OptionalExtension;
use diesel::result::{DatabaseErrorKind, Error};
use diesel::sql_types::{self, Array, BigInt, Double, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::spec::files::Digest;
use gridmoot_platform::database::{Parsed, query, statement};
use uuid::Uuid;

use super::{Connection, Stored};

/// A stored file's object.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub key: Uuid,
    pub size: u64,
}

fn signed(bytes: u64) -> i64 {
    // Far above any disk, and low enough for sums not to overflow.
    bytes.min(1 << 60) as i64
}

/// Charges an object that is about to be written to its VO. False if that would pass `quota`.
pub async fn reserve(db: &mut Connection, (vo, user): (&VoName, &UserName), new: Object, quota: u64) -> Stored<bool> {
    let reserve = statement(
        "WITH charged AS (
             INSERT INTO storage SELECT $1, $3 WHERE $3 <= $5
             ON CONFLICT (vo) DO UPDATE SET bytes = storage.bytes + $3 WHERE storage.bytes + $3 <= $5 RETURNING vo
         )
         INSERT INTO blobs (key, size, vo, owner) SELECT $4, $3, vo, $2 FROM charged",
    );
    let reserve = reserve.bind::<Text>(vo.as_str()).bind::<Text>(user.as_str()).bind::<BigInt>(signed(new.size));
    Ok(reserve.bind::<sql_types::Uuid>(new.key).bind::<BigInt>(signed(quota)).execute(db).await? == 1)
}

/// Names a written object by its content. False if the VO has that content already.
pub async fn complete(db: &mut Connection, key: Uuid, sha256: Digest) -> Stored<bool> {
    let name = statement("UPDATE blobs SET sha256 = $2, used_at = now() WHERE key = $1 AND used_at > 'epoch'");
    match name.bind::<sql_types::Uuid>(key).bind::<Text>(sha256.to_string()).execute(db).await {
        Err(Error::DatabaseError(DatabaseErrorKind::UniqueViolation, _)) => Ok(false),
        Ok(0) => Err(Error::NotFound.into()),
        named => Ok(named? == 1),
    }
}

/// Those of `wanted` that the VO has. If `user` is given, each counts as used by them now.
pub async fn find(
    db: &mut Connection,
    vo: &VoName,
    user: Option<&UserName>,
    wanted: impl Iterator<Item = Digest>,
) -> Stored<BTreeMap<Digest, Object>> {
    // Many jobs may name one file at once, and need not all write to its row.
    let rows: Vec<(Parsed<Digest>, Uuid, i64)> = query::<(Text, sql_types::Uuid, BigInt)>(
        "WITH stale AS (
             SELECT key FROM blobs WHERE vo = $1 AND sha256 = ANY ($2) AND $3 IS NOT NULL
               AND (used_at < now() - interval '10 seconds' OR owner <> $3) FOR UPDATE SKIP LOCKED
         ),
         used AS (UPDATE blobs SET used_at = now(), owner = CASE WHEN owner = $3 THEN owner END
                  WHERE key IN (SELECT key FROM stale))
         SELECT sha256, key, size FROM blobs WHERE vo = $1 AND sha256 = ANY ($2)",
    )
    .bind::<Text>(vo.as_str())
    .bind::<Array<Text>>(wanted.map(String::from).collect::<Vec<_>>())
    .bind::<Nullable<Text>>(user.map(UserName::as_str))
    .load(db)
    .await?;
    Ok(rows.into_iter().map(|(sha256, key, size)| (sha256.0, Object { key, size: size as u64 })).collect())
}

pub async fn by_key(db: &mut Connection, vo: &VoName, key: Uuid) -> Stored<Option<Object>> {
    let size = query::<BigInt>("SELECT size FROM blobs WHERE key = $1 AND vo = $2");
    let size: Option<i64> =
        size.bind::<sql_types::Uuid>(key).bind::<Text>(vo.as_str()).get_result(db).await.optional()?;
    Ok(size.map(|size| Object { key, size: size as u64 }))
}

pub async fn used_bytes(db: &mut Connection, vo: &VoName) -> Stored<u64> {
    let sum = query::<BigInt>("SELECT coalesce((SELECT bytes FROM storage WHERE vo = $1), 0)");
    Ok(sum.bind::<Text>(vo.as_str()).get_result::<i64>(db).await? as u64)
}

pub async fn vos(db: &mut Connection) -> Stored<Vec<VoName>> {
    let names: Vec<Parsed<VoName>> = query::<Text>("SELECT vo FROM storage").load(db).await?;
    Ok(names.into_iter().map(|name| name.0).collect())
}

/// Marks the next few files that are to go, and returns their keys: uploads abandoned for a day, and files unused
/// for `unused_s`, of `owner` if given.
///
/// Submitting a job uses its inputs. So no unfinished job can need a file that was last used before the oldest of them.
pub async fn condemn(db: &mut Connection, vo: &VoName, owner: Option<&UserName>, unused_s: f64) -> Stored<Vec<Uuid>> {
    let condemn = query::<sql_types::Uuid>(
        "WITH oldest AS (
             SELECT min(first.submitted_at) AS at FROM unnest('{waiting,pending,queued,running}'::text[]) AS open (state),
             LATERAL (SELECT submitted_at FROM jobs WHERE vo = $1 AND state >= open.state AND state <= open.state
                      ORDER BY state, id LIMIT 1) AS first
         ),
         old AS (
             SELECT key FROM blobs WHERE vo = $1 AND ($2 IS NULL OR owner = $2) AND (
                 (sha256 IS NULL AND used_at < now() - interval '1 day')
                 OR (sha256 IS NOT NULL AND used_at < least(
                     now() - make_interval(secs => least($3, 1e9)), (SELECT at - interval '1 minute' FROM oldest))))
             LIMIT 500 FOR UPDATE SKIP LOCKED
         )
         UPDATE blobs SET sha256 = NULL, used_at = 'epoch' WHERE key IN (SELECT key FROM old) RETURNING key",
    );
    let condemn = condemn.bind::<Text>(vo.as_str()).bind::<Nullable<Text>>(owner.map(UserName::as_str));
    Ok(condemn.bind::<Double>(unused_s).load(db).await?)
}

/// Deletes the rows of objects that are gone, and gives their room back.
pub async fn forget(db: &mut Connection, vo: &VoName, keys: &[Uuid]) -> Stored<()> {
    let forget = statement(
        "WITH gone AS (DELETE FROM blobs WHERE key = ANY ($2) RETURNING size)
         UPDATE storage SET bytes = bytes - (SELECT coalesce(sum(size), 0) FROM gone) WHERE vo = $1",
    );
    forget.bind::<Text>(vo.as_str()).bind::<Array<sql_types::Uuid>>(keys).execute(db).await?;
    Ok(())
}
