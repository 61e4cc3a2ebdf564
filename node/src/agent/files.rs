//! Copies a run's inbox from the broker's spool, and its outbox back. The runner stages from there as on any node.

use std::time::Duration;

use anyhow::Result;
use gridmoot_api::client::send;
use gridmoot_api::files::transfer::{self, TransferError, retry};
use reqwest::{Method, RequestBuilder};

use super::run::Run;
use crate::spool::Part;
use crate::staging::{MANIFEST, Shipment};

/// Between looks at whether the broker has filled the inbox.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A job outlives any cut, so its files wait too. The broker ends the wait by giving the job up.
const TRIES: u32 = u32::MAX;

impl Run {
    /// Does nothing unless the run has an inbox that is not yet full. A failure reaches the runner as the manifest.
    pub(super) async fn fill_inbox(&self) -> Result<()> {
        let inbox = self.workplace.parcels(self.id, Part::Inbox);
        if !inbox.is_filling() {
            return Ok(());
        }
        let names: Vec<String> = loop {
            match self.call("inbox", &()).await? {
                Some(names) => break names,
                None => tokio::time::sleep(LOOK_EVERY).await,
            }
        };
        for name in &names {
            let fetch = || async {
                let response = transfer::unless_stalled(send(self.parcel(Method::GET, "inbox", name))).await??;
                transfer::save(response.bytes_stream(), inbox.draft(name)?).await?;
                Ok::<_, TransferError>(inbox.keep(name)?)
            };
            if let Err(error) = retry(TRIES, fetch).await {
                serde_json::to_writer(
                    inbox.draft(MANIFEST)?,
                    &Shipment::Err(format!("on the node {}: {error}", self.node)),
                )?;
                return Ok(inbox.keep(MANIFEST)?);
            }
        }
        Ok(())
    }

    pub(super) async fn send_outbox(&self) -> Result<()> {
        let outbox = self.workplace.parcels(self.id, Part::Outbox);
        for name in &outbox.names().unwrap_or_default() {
            let put = || async {
                let (file, size) = outbox.open(name)?;
                transfer::send_body(self.parcel(Method::PUT, "outbox", name), size, transfer::chunks(file), send)
                    .await??;
                Ok::<_, TransferError>(())
            };
            retry(TRIES, put).await?;
        }
        Ok(())
    }

    fn parcel(&self, method: Method, folder: &str, name: &str) -> RequestBuilder {
        self.shared.uplink.request(method, &["runs", &self.id.to_string(), folder, name])
    }
}
