//! `gridmoot admin vo`

use anyhow::Result;
use gridmoot_api::admin::{NewVo, VoList};
use gridmoot_api::client::Client;
use gridmoot_api::name::{UserName, VoName};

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
    /// List every VO
    List,
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add { name, user } => {
                let next_step = format!("The VO's jobs run at the sites that are started with --vo {name}.");
                super::print_token(&client.add_vo(&NewVo { name, user }).await?, format, &next_step)
            }
            Self::List => format.print(&client.vos().await?, table),
        }
    }
}

fn table(list: &VoList) -> String {
    let rows = list.vos.iter().map(|vo| [vo.name.to_string(), vo.created_at.date_naive().to_string()]);
    output::table(&["VO", "SINCE"], rows)
}
