//! Starts the parts of a local federation in one process, on one private PostgreSQL.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::{join_all, try_join_all};
use gridmoot_api::admin::{IssuedToken, NewSite, NewToken, NewVo, Role};
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::site::SiteState;
use gridmoot_api::spec::capability::Engine;
use gridmoot_broker::LocationConfig;
use gridmoot_node::image::Images;
use gridmoot_platform::config;
use gridmoot_platform::database::{DatabaseConfig, PrivatePostgres};
use gridmoot_platform::http::ListenConfig;
use gridmoot_platform::service::{CancellationToken, Service};
use gridmoot_platform::state_dir::StateDir;
use url::Url;

use super::{Choices, Layout, Ready};
use crate::connection::{self, ADMIN_TOKEN, TOKEN, URL};

const VO: &str = "demo";
/// The images that this machine's own programs stand in for.
const IMAGES: [&str; 2] = ["alpine", "ubuntu"];
const SITES_REPORT_WITHIN: Duration = Duration::from_secs(120);

pub struct Federation {
    sites: Vec<Service>,
    meta: Service,
    postgres: PrivatePostgres,
    _state: StateDir,
}

impl Federation {
    /// Returns once every site has reported, and the `env` file is written.
    pub async fn start(dir: &Path, choices: &Choices) -> Result<(Self, Ready)> {
        let state = StateDir::open(dir).await?;
        let dir = state.path();
        let mut layout = Layout::choose(dir, choices)?;
        let shared = choices.share.iter().map(|folder| shared_folder(folder)).collect::<Result<Vec<_>>>()?;
        let postgres = PrivatePostgres::start(dir).await?;

        let (url, meta) = match start_meta(layout.port, dir, &postgres).await {
            Err(error) if choices.fixed_port().is_none() && is_port_taken(&error) => {
                start_meta(0, dir, &postgres).await
            }
            started => started,
        }?;
        layout.port = url.port_or_known_default().unwrap_or_default();
        layout.save(dir)?;

        let admin_token = config::read_secret(&dir.join("meta").join(gridmoot_meta::ADMIN_TOKEN_FILE))?;
        let admin = Client::new(url.clone(), &admin_token, None)?;
        let member = Role::Member { vo: VO.parse()?, user: VO.parse()? };
        let new_vo = NewVo { name: VO.parse()?, user: None };
        let member_token = token(&admin, &dir.join("member.token"), member, admin.add_vo(&new_vo)).await?;

        let sites = try_join_all(
            (1..=layout.sites).map(|number| start_site(number, layout.cpus, &shared, dir, &postgres, &admin)),
        );
        let (names, sites): (Vec<_>, _) = sites.await?.into_iter().unzip();
        tokio::time::timeout(SITES_REPORT_WITHIN, reported(&admin, &names))
            .await
            .context("a site did not report")??;

        let env_file = connection::env_file(dir);
        let address = url.as_str().trim_end_matches('/');
        let exports = [(URL, address), (TOKEN, &member_token), (ADMIN_TOKEN, &admin_token)];
        config::write_secret(&env_file, &exports.map(|(name, value)| format!("export {name}={value}\n")).concat())?;
        Ok((Self { sites, meta, postgres, _state: state }, Ready { url, env_file, layout }))
    }

    /// Runs until `signal`, or until any part fails. Sites stop first and the database last.
    pub async fn run_until(self, signal: impl Future<Output = ()>) -> Result<()> {
        let stop = CancellationToken::new();
        let sites = async {
            let site = async |site: Service| site.run_until(stop.cancelled()).await.inspect_err(|_| stop.cancel());
            let signalled = async {
                stop.run_until_cancelled(signal).await;
                stop.cancel();
            };
            tokio::join!(join_all(self.sites.into_iter().map(site)), signalled).0
        };
        let sites_stopped = CancellationToken::new();
        let (sites, meta) = tokio::join!(
            async {
                let _when_done = sites_stopped.drop_guard_ref();
                sites.await
            },
            async {
                let _when_done = stop.drop_guard_ref();
                self.meta.run_until(sites_stopped.cancelled()).await
            },
        );
        self.postgres.stop().await;
        sites.into_iter().chain([meta]).collect()
    }
}

async fn database(postgres: &PrivatePostgres, name: &str) -> Result<DatabaseConfig> {
    Ok(DatabaseConfig { url: Some(postgres.database(name).await?), ca_file: None })
}

async fn start_meta(port: u16, dir: &Path, postgres: &PrivatePostgres) -> Result<(Url, Service)> {
    gridmoot_meta::start(gridmoot_meta::Config {
        dir: dir.join("meta"),
        listen: ListenConfig::loopback(port),
        database: database(postgres, "meta").await?,
        simulator: Some(crate::service::comparison::simulate),
        ..Default::default()
    })
    .await
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
}

fn shared_folder(folder: &Path) -> Result<(PathBuf, LocationConfig)> {
    let path = std::path::absolute(folder)?;
    let url = Url::from_file_path(&path).ok().filter(|_| path.is_dir());
    let url = url.with_context(|| format!("cannot share {}: it is not a folder", folder.display()))?;
    Ok((path, LocationConfig { url, vos: vec![VO.parse()?], writable: true, s3: None }))
}

async fn start_site(
    number: u32,
    cpus: u32,
    shared: &[(PathBuf, LocationConfig)],
    dir: &Path,
    postgres: &PrivatePostgres,
    admin: &Client,
) -> Result<(SiteName, Service)> {
    let name: SiteName = format!("local-{number}").parse()?;
    let token_file = dir.join(format!("{name}.token"));
    token(admin, &token_file, Role::Site { site: name.clone() }, admin.add_site(&NewSite { name: name.clone() }))
        .await?;
    let mut config = gridmoot_broker::Config {
        name: Some(name.clone()),
        meta: Some(admin.url().clone()),
        token_file: Some(token_file),
        dir: Some(dir.join(name.as_str())),
        database: database(postgres, &format!("site_{number}")).await?,
        scheduler: Some(gridmoot_broker::SchedulerKind::Builtin),
        vos: [(VO.parse::<VoName>()?, Default::default())].into(),
        ..Default::default()
    };
    config.builtin.cpus = Some(cpus);
    let (mounts, locations) = shared.iter().cloned().unzip();
    config.files.locations = locations;
    config.images =
        Some(Images { engine: Engine::Host, names: IMAGES.map(Into::into).into(), mounts, read_only: vec![] });
    Ok((name, gridmoot_broker::start(config).await?))
}

/// The token kept in `file` if it still works. Otherwise one from `register`, or a fresh one if that was done before.
async fn token(
    admin: &Client,
    file: &Path,
    bearer: Role,
    register: impl Future<Output = Result<IssuedToken, ClientError>>,
) -> Result<String> {
    if let Ok(kept) = config::read_secret(file)
        && Client::new(admin.url().clone(), &kept, None)?.whoami().await.is_ok()
    {
        return Ok(kept);
    }
    let issued = match register.await {
        Err(ClientError::Refused(problem)) if problem.status == 409 => {
            admin.issue_token(&NewToken { bearer, expires_in_s: None }).await
        }
        answer => answer,
    }?;
    config::write_secret(file, &issued.token)?;
    Ok(issued.token)
}

async fn reported(admin: &Client, names: &[SiteName]) -> Result<()> {
    loop {
        let sites = admin.sites().await?.sites;
        let mut ours = sites.iter().filter(|site| names.contains(&site.name));
        if ours.all(|site| site.summary.is_some() && !matches!(site.state, SiteState::New | SiteState::Offline)) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
