//! `gridmoot admin site`

use anyhow::Result;
use gridmoot_api::admin::NewSite;
use gridmoot_api::client::Client;
use gridmoot_api::name::SiteName;
use gridmoot_api::site::Site;

use crate::member::sites;
use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register a site, and print its token
    Add { name: SiteName },
    /// List every site
    List,
    /// Give a site no more jobs. Those that it is running finish. Its operator may do this too
    Drain { name: SiteName },
    /// Give a drained site jobs again
    Resume { name: SiteName },
    /// Remove a site and revoke its tokens. Jobs that it has not finished count as lost
    Remove { name: SiteName },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        match self {
            Self::Add { name } => {
                let next_step = format!(
                    "Save it in a file at the site, and run there:\n  \
                     gridmoot site --meta {} --name {name} --token-file FILE --dir DIR --vo VO",
                    client.url()
                );
                super::print_token(&client.add_site(&NewSite { name }).await?, format, &next_step)
            }
            Self::List => format.print(&client.sites().await?, sites::table),
            Self::Drain { name } => format.print(&client.set_draining(&name, true).await?, describe),
            Self::Resume { name } => format.print(&client.set_draining(&name, false).await?, describe),
            Self::Remove { name } => {
                client.remove_site(&name).await?;
                format.print(&serde_json::json!({"removed": name}), |_| format!("Removed {name}."))
            }
        }
    }
}

fn describe(site: &Site) -> String {
    format!("{} is {}.", site.name, site.state)
}
