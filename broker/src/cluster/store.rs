//! The cluster's tables.

use diesel::sql_types::{Array, BigInt, Binary, Float, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::cluster::profile::Profile;
use gridmoot_api::cluster::{AuditEntry, Holder, MeasuredLink};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::NodeName;
use gridmoot_api::{Time, Timestamp};
use gridmoot_node::spool::Ticket;
use gridmoot_platform::database::{Database, DatabaseError, Json, Parsed, Statement, json, query, statement};
use gridmoot_platform::secret::Hash;
use gridmoot_policy::cluster::Run;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::access::Grant;
use super::member::NodeRecord;

/// Runs kept for placement to learn from.
const KEPT_RUNS: i64 = 100_000;
/// Entries shown of the audit log.
const SHOWN_ENTRIES: i64 = 1_000;

type Result<T = ()> = std::result::Result<T, DatabaseError>;

/// An attempt whose ticket a node may have.
#[derive(Serialize, Deserialize)]
pub struct Placed {
    pub attempt: AttemptId,
    pub seats: Vec<NodeName>,
    pub start: Time,
    pub ticket: Ticket,
}

/// All that a broker needs to carry on.
pub struct Stored {
    pub tokens: Vec<(Hash, Grant)>,
    pub nodes: Vec<NodeRecord>,
    pub placements: Vec<Placed>,
    pub runs: Vec<Run>,
    pub links: Vec<MeasuredLink>,
    pub profiles: Vec<(String, Profile)>,
}

pub struct Store(Database);

impl Store {
    pub fn new(database: Database) -> Self {
        Self(database)
    }

    pub async fn load(&self) -> Result<Stored> {
        let mut connection = self.0.get().await?;
        let tokens =
            query::<(Text, Binary, Nullable<Timestamptz>)>("SELECT holder, hash, expires_at FROM cluster_tokens")
                .load::<(Json<Holder>, Vec<u8>, Option<Timestamp>)>(&mut connection)
                .await?;
        let links = query::<(Text, Text, Float, Float)>("SELECT a, b, latency_s, seconds_per_byte FROM cluster_links")
            .load::<(Parsed<NodeName>, Parsed<NodeName>, f32, f32)>(&mut connection)
            .await?;
        let profiles = query::<(Text, Text)>("SELECT app, profile FROM cluster_profiles")
            .load::<(String, Json<Profile>)>(&mut connection)
            .await?;
        drop(connection);
        let token = |(Json(holder), hash, expires_at): (_, Vec<u8>, _)| {
            Some((hash.try_into().ok()?, Grant { holder, expires_at }))
        };
        let link = |(Parsed(a), Parsed(b), latency_s, seconds_per_byte)| MeasuredLink {
            nodes: [a, b],
            latency_s,
            seconds_per_byte,
        };
        Ok(Stored {
            tokens: tokens.into_iter().filter_map(token).collect(),
            nodes: self.documents(query("SELECT record FROM cluster_nodes ORDER BY name")).await?,
            placements: self.documents(query("SELECT placement FROM cluster_placements")).await?,
            runs: self.documents(query("SELECT run FROM cluster_runs ORDER BY id")).await?,
            links: links.into_iter().map(link).collect(),
            profiles: profiles.into_iter().map(|(app, Json(profile))| (app, profile)).collect(),
        })
    }

    pub async fn save_token(&self, hash: &Hash, grant: &Grant) -> Result {
        let sql = "INSERT INTO cluster_tokens VALUES ($1, $2, $3) ON CONFLICT (holder) DO UPDATE SET hash = $2, expires_at = $3";
        let save = statement(sql).bind::<Text>(json(&grant.holder)).bind::<Binary>(&hash[..]);
        self.run(save.bind::<Nullable<Timestamptz>>(grant.expires_at)).await
    }

    pub async fn forget_token(&self, holder: &Holder) -> Result {
        self.run(statement("DELETE FROM cluster_tokens WHERE holder = $1").bind::<Text>(json(holder))).await
    }

    pub async fn save_node(&self, record: &NodeRecord) -> Result {
        let sql = "INSERT INTO cluster_nodes VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = $2";
        self.run(statement(sql).bind::<Text>(record.name.as_str()).bind::<Text>(json(record))).await
    }

    pub async fn forget_node(&self, name: &NodeName) -> Result {
        self.run(statement("DELETE FROM cluster_nodes WHERE name = $1").bind::<Text>(name.as_str())).await
    }

    pub async fn save_placement(&self, placed: &Placed) -> Result {
        let sql = "INSERT INTO cluster_placements VALUES ($1, $2) ON CONFLICT (tag) DO UPDATE SET placement = $2";
        self.run(statement(sql).bind::<Text>(placed.attempt.to_string()).bind::<Text>(json(placed))).await
    }

    pub async fn forget_placement(&self, attempt: AttemptId) -> Result {
        self.run(statement("DELETE FROM cluster_placements WHERE tag = $1").bind::<Text>(attempt.to_string())).await
    }

    pub async fn add_run(&self, run: &Run) -> Result {
        let sql = "WITH new AS (INSERT INTO cluster_runs (run) VALUES ($1) RETURNING id) \
                   DELETE FROM cluster_runs WHERE id <= (SELECT id FROM new) - $2";
        self.run(statement(sql).bind::<Text>(json(run)).bind::<BigInt>(KEPT_RUNS)).await
    }

    /// The names of each link must be in order.
    pub async fn save_links(&self, links: &[MeasuredLink]) -> Result {
        let sql = "INSERT INTO cluster_links SELECT * FROM unnest($1, $2, $3, $4) ON CONFLICT (a, b) \
                   DO UPDATE SET latency_s = excluded.latency_s, seconds_per_byte = excluded.seconds_per_byte";
        let [a, b] = [0, 1].map(|end| links.iter().map(|link| link.nodes[end].as_str()).collect::<Vec<_>>());
        let (latencies, per_byte): (Vec<f32>, Vec<f32>) =
            links.iter().map(|link| (link.latency_s, link.seconds_per_byte)).unzip();
        let save = statement(sql).bind::<Array<Text>>(a).bind::<Array<Text>>(b);
        self.run(save.bind::<Array<Float>>(latencies).bind::<Array<Float>>(per_byte)).await
    }

    pub async fn save_profile(&self, app: &str, profile: &Profile) -> Result {
        let sql = "INSERT INTO cluster_profiles VALUES ($1, $2) ON CONFLICT (app) DO UPDATE SET profile = $2";
        self.run(statement(sql).bind::<Text>(app).bind::<Text>(json(profile))).await
    }

    pub async fn forget_profile(&self, app: &str) -> Result {
        self.run(statement("DELETE FROM cluster_profiles WHERE app = $1").bind::<Text>(app)).await
    }

    pub async fn audit(&self, entry: &AuditEntry) -> Result {
        self.run(statement("INSERT INTO cluster_audit (entry) VALUES ($1)").bind::<Text>(json(entry))).await
    }

    /// The newest first.
    pub async fn audit_log(&self) -> Result<Vec<AuditEntry>> {
        self.documents(query("SELECT entry FROM cluster_audit ORDER BY id DESC LIMIT $1").bind::<BigInt>(SHOWN_ENTRIES))
            .await
    }

    async fn run(&self, statement: Statement<'_>) -> Result {
        statement.execute(&mut self.0.get().await?).await?;
        Ok(())
    }

    async fn documents<T: DeserializeOwned + Send + 'static>(&self, query: Statement<'_, Text>) -> Result<Vec<T>> {
        let rows: Vec<Json<T>> = query.load(&mut self.0.get().await?).await?;
        Ok(rows.into_iter().map(|Json(document)| document).collect())
    }
}
