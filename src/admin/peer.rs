//! `gridmoot admin peer`

use anyhow::Result;
use gridmoot_api::admin::NewSite;
use gridmoot_api::client::Client;
use gridmoot_api::name::SiteName;

use crate::output::Format;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register another federation as a site, and print its token. `admin site` lists, drains and removes it
    Add { name: SiteName },
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let Self::Add { name } = self;
        let next_step = format!(
            "Save it in a file at the other meta-broker, and add to its configuration:\n  \
             [peers.OUR_NAME]\n  url = \"{}\"\n  site = \"{name}\"\n  token_file = \"FILE\"\n  vos = [\"VO\"]",
            client.url()
        );
        super::print_token(&client.add_peer(&NewSite { name }).await?, format, &next_step)
    }
}
