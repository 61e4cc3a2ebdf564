//! `gridmoot admin vo`

use anyhow::Result;
use gridmoot_api::admin::{NewVo, Vo};
use gridmoot_api::client::Client;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::share::Share;

use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a VO, and print its first member's token
    Add {
        name: VoName,
        /// The first member's name [default: the VO's]
        #[arg(long)]
        user: Option<UserName>,
    },
    /// Change a VO's weight in fair share, or its quotas over the whole federation
    #[command(group = clap::ArgGroup::new("share").args(["weight", "max_cpus", "max_jobs"]).required(true).multiple(true))]
    Set {
        name: VoName,
        /// When VOs compete, each gets CPU time in proportion to its weight. A new VO has 1
        #[arg(long, value_name = "N")]
        weight: Option<u32>,
        /// CPUs that its jobs may hold at once, running or queued at sites
        #[arg(long, value_name = "N|none", value_parser = quota)]
        max_cpus: Option<Quota>,
        /// Jobs that it may have at once, running or queued at sites
        #[arg(long, value_name = "N|none", value_parser = quota)]
        max_jobs: Option<Quota>,
    },
    /// List every VO
    List,
}

/// An alias, so that clap does not read the two `Option`s as a flag whose value may be left out.
type Quota = Option<u64>;

fn quota(text: &str) -> Result<Quota, &'static str> {
    if text.eq_ignore_ascii_case("none") {
        Ok(None)
    } else {
        text.parse().map(Some).or(Err("give a number, or `none`"))
    }
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add { name, user } => {
                let next_step = format!("The VO's jobs run at the sites that are started with --vo {name}.");
                super::print_token(&client.add_vo(&NewVo { name, user }).await?, format, &next_step)
            }
            Self::Set { name, weight, max_cpus, max_jobs } => {
                let vo = client.vos().await?.vos.into_iter().find(|vo| vo.name == name);
                let old = vo.map(|vo| vo.share).unwrap_or_default();
                let share = Share {
                    weight: weight.unwrap_or(old.weight),
                    max_cpus: max_cpus.unwrap_or(old.max_cpus),
                    max_jobs: max_jobs.unwrap_or(old.max_jobs),
                };
                format.print(&client.set_share(&name, share).await?, |vo| table(std::slice::from_ref(vo)))
            }
            Self::List => format.print(&client.vos().await?, |list| table(&list.vos)),
        }
    }
}

fn table(vos: &[Vo]) -> String {
    let row = |Vo { name, created_at, share }: &Vo| {
        let (max_cpus, max_jobs) = (output::or_dash(share.max_cpus), output::or_dash(share.max_jobs));
        [name.to_string(), share.weight.to_string(), max_cpus, max_jobs, created_at.date_naive().to_string()]
    };
    output::table(&["VO", "WEIGHT", "MAX_CPUS", "MAX_JOBS", "SINCE"], vos.iter().map(row))
}
