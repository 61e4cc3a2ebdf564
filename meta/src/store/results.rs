//! What attempts leave behind: their output files, and how each step went.

use diesel::OptionalExtension;
use diesel::sql_types::{self, Array, BigInt, Bool, Integer, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::files::{Blob, OutputFile, Results, StepRecord};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::files::Digest;
use gridmoot_platform::database::{Json, Parsed, json, query, statement};
use url::Url;
use uuid::Uuid;

use super::{Connection, Stored};

type FileSql = (Text, Text, BigInt, Bool, Nullable<Text>);
type FileRow = (String, Parsed<Digest>, i64, bool, Option<Parsed<Url>>);

fn file((path, sha256, size, executable, url): FileRow) -> OutputFile {
    OutputFile { path, blob: Blob { sha256: sha256.0, size: size as u64 }, executable, url: url.map(|url| url.0) }
}

/// Whose job it is, if the attempt is open at `site`.
pub async fn owner_of_open(
    db: &mut Connection,
    attempt: AttemptId,
    site: &SiteName,
) -> Stored<Option<(VoName, UserName)>> {
    let owner = query::<(Text, Text)>(
        "SELECT vo, user_name FROM attempts JOIN jobs ON id = job
         WHERE job = $1 AND number = $2 AND attempts.site = $3 AND closed_at IS NULL",
    );
    let owner = owner.bind::<sql_types::Uuid>(attempt.job.0).bind::<Integer>(attempt.number as i32);
    let owner: Option<(Parsed<VoName>, Parsed<UserName>)> =
        owner.bind::<Text>(site.as_str()).get_result(db).await.optional()?;
    Ok(owner.map(|(vo, user)| (vo.0, user.0)))
}

/// Only the first call for an attempt counts.
pub async fn insert(db: &mut Connection, attempt: AttemptId, Results { files, steps }: &Results) -> Stored<()> {
    statement(
        "WITH new AS (INSERT INTO results VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING job, attempt)
         INSERT INTO output_files (job, attempt, path, sha256, size, executable, url)
         SELECT * FROM new, unnest($4, $5, $6, $7, $8)",
    )
    .bind::<sql_types::Uuid>(attempt.job.0)
    .bind::<Integer>(attempt.number as i32)
    .bind::<Text>(json(steps))
    .bind::<Array<Text>>(Vec::from_iter(files.iter().map(|file| file.path.as_str())))
    .bind::<Array<Text>>(Vec::from_iter(files.iter().map(|file| file.blob.sha256.to_string())))
    .bind::<Array<BigInt>>(Vec::from_iter(files.iter().map(|file| file.blob.size as i64)))
    .bind::<Array<Bool>>(Vec::from_iter(files.iter().map(|file| file.executable)))
    .bind::<Array<Nullable<Text>>>(Vec::from_iter(files.iter().map(|file| file.url.as_ref().map(Url::as_str))))
    .execute(db)
    .await?;
    Ok(())
}

pub async fn get(db: &mut Connection, AttemptId { job, number }: AttemptId) -> Stored<Results> {
    let steps = query::<Text>("SELECT steps FROM results WHERE job = $1 AND attempt = $2");
    let steps = steps.bind::<sql_types::Uuid>(job.0).bind::<Integer>(number as i32);
    let Some(Json(steps)) = steps.get_result::<Json<Vec<StepRecord>>>(db).await.optional()? else {
        return Ok(Results::default());
    };
    let files = query::<FileSql>(
        "SELECT path, sha256, size, executable, url FROM output_files WHERE job = $1 AND attempt = $2 ORDER BY path",
    );
    let files = files.bind::<sql_types::Uuid>(job.0).bind::<Integer>(number as i32).load(db).await?;
    Ok(Results { files: files.into_iter().map(file).collect(), steps })
}

/// One kept file. An absolute path is also found without its first slash.
pub async fn kept_file(
    db: &mut Connection,
    AttemptId { job, number }: AttemptId,
    path: &str,
) -> Stored<Option<OutputFile>> {
    let found = query::<FileSql>(
        "SELECT path, sha256, size, executable, url FROM output_files
         WHERE job = $1 AND attempt = $2 AND path IN ($3, '/' || $3) AND url IS NULL ORDER BY length(path) LIMIT 1",
    );
    let found = found.bind::<sql_types::Uuid>(job.0).bind::<Integer>(number as i32).bind::<Text>(path);
    Ok(found.get_result(db).await.optional()?.map(file))
}

/// Up to `most` of the files that are kept of those `jobs` that are the VO's and have ended.
pub async fn kept_by(
    db: &mut Connection,
    vo: &VoName,
    jobs: Vec<Uuid>,
    most: usize,
) -> Stored<Vec<(JobId, OutputFile)>> {
    let rows: Vec<(Uuid, FileRow)> = query::<(sql_types::Uuid, FileSql)>(
        "SELECT job, path, sha256, size, executable, url FROM jobs JOIN output_files ON job = id AND attempt = attempts
         WHERE id = ANY ($2) AND vo = $1 AND ended_at IS NOT NULL AND url IS NULL LIMIT $3",
    )
    .bind::<Text>(vo.as_str())
    .bind::<Array<sql_types::Uuid>>(jobs)
    .bind::<BigInt>(most as i64)
    .load(db)
    .await?;
    Ok(rows.into_iter().map(|(job, row)| (JobId(job), file(row))).collect())
}

/// Deletes the results of jobs that are gone.
pub async fn delete_orphans(db: &mut Connection) -> Stored<()> {
    statement("DELETE FROM results WHERE NOT EXISTS (SELECT FROM jobs WHERE id = job)").execute(db).await?;
    Ok(())
}
