//! Totals of usage. They are kept by day, apart from the jobs, so they outlast them.

use chrono::NaiveDate;
use diesel::sql_types::{BigInt, Bool, Date, Double, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::accounting::{Dimension, UsageFilter, UsageRow};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_platform::database::{Parsed, query};

use super::{Connection, Stored};

type Name = Nullable<Text>;
type Columns = (Nullable<Date>, Name, Name, Name, BigInt, BigInt, Double, Double, Double);
type Named<T> = Option<Parsed<T>>;
type Row = (Option<NaiveDate>, Named<VoName>, Named<UserName>, Named<SiteName>, i64, i64, f64, f64, f64);

/// A user's name means nothing outside their VO, so totals by user are also by VO.
pub async fn totals(db: &mut Connection, filter: &UsageFilter, by: &[Dimension]) -> Stored<Vec<UsageRow>> {
    // A filter that is not given is null, and so excludes nothing. As one condition the filters leave a prepared plan
    // expecting many rows, which it then groups by hashing instead of sorting them all.
    let rows: Vec<Row> = query::<Columns>(
        "SELECT * FROM (
             SELECT CASE WHEN $1 THEN day END, CASE WHEN $2 OR $3 THEN vo END,
                    CASE WHEN $3 THEN user_name END, CASE WHEN $4 THEN site END,
                    sum(runs)::bigint, sum(failed_runs)::bigint, sum(core_s), sum(cpu_s), sum(gpu_s)
             FROM usage
             WHERE day >= coalesce($5, '-infinity')
               AND coalesce(day <= $6 AND vo = $7 AND user_name = $8 AND site = $9, true)
             GROUP BY 1, 2, 3, 4 OFFSET 0
         ) AS totals ORDER BY 1, 2, 3, 4",
    )
    .bind::<Bool>(by.contains(&Dimension::Day))
    .bind::<Bool>(by.contains(&Dimension::Vo))
    .bind::<Bool>(by.contains(&Dimension::User))
    .bind::<Bool>(by.contains(&Dimension::Site))
    .bind::<Nullable<Date>>(filter.since)
    .bind::<Nullable<Date>>(filter.until)
    .bind::<Name>(filter.vo.as_ref().map(VoName::as_str))
    .bind::<Name>(filter.user.as_ref().map(UserName::as_str))
    .bind::<Name>(filter.site.as_ref().map(SiteName::as_str))
    .load(db)
    .await?;
    let total = |(day, vo, user, site, runs, failed_runs, core_s, cpu_s, gpu_s): Row| UsageRow {
        day,
        vo: vo.map(|vo| vo.0),
        user: user.map(|user| user.0),
        site: site.map(|site| site.0),
        runs: runs as u64,
        failed_runs: failed_runs as u64,
        core_s,
        cpu_s,
        gpu_s,
    };
    Ok(rows.into_iter().map(total).collect())
}
