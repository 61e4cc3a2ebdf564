//! `http` and `https` URLs, reached from the compute node with no more rights than the job has.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Seek;

use gridmoot_api::files::Blob;
use gridmoot_api::files::transfer::{self, FEW_TRIES, TransferError, Transferred, retry, unless_stalled};
use reqwest::{Client, NoProxy, Proxy, redirect};
use tokio::sync::OnceCell;
use url::Url;

use super::fence::Found;
use crate::runner::Environment;

/// Its clients are made when first needed, because reading the machine's certificate authorities is slow.
pub struct Web {
    /// `http_proxy`, `https_proxy` and `no_proxy`, as the prologue or the job has set them.
    proxies: [Option<String>; 3],
    getter: OnceCell<Client>,
    putter: OnceCell<Client>,
}

impl Web {
    pub fn new(environment: &Environment) -> Self {
        let variable = |name: &str| Some(environment.get(OsStr::new(name))?.to_str()?.to_owned());
        let proxies = ["http_proxy", "https_proxy", "no_proxy"].map(variable);
        Self { proxies, getter: OnceCell::new(), putter: OnceCell::new() }
    }

    async fn client(&self, redirects: redirect::Policy) -> reqwest::Result<Client> {
        let [http, https, exceptions] = &self.proxies;
        let agent = concat!("gridmoot/", env!("CARGO_PKG_VERSION"));
        let mut client = Client::builder().no_proxy().redirect(redirects).user_agent(agent);
        for proxy in http.iter().map(Proxy::http).chain(https.iter().map(Proxy::https)) {
            client = client.proxy(proxy?.no_proxy(exceptions.as_deref().and_then(NoProxy::from_string)));
        }
        client.build()
    }

    pub async fn get(&self, url: &Url, file: &File) -> Transferred<Blob> {
        let client = self.getter.get_or_try_init(|| self.client(redirect::Policy::default())).await?;
        retry(FEW_TRIES, || async {
            let response = successful(unless_stalled(client.get(url.clone()).send()).await??)?;
            transfer::save(response.bytes_stream(), emptied(file)?).await
        })
        .await
    }

    pub async fn put(&self, url: &Url, file: &Found) -> Transferred<()> {
        // A redirect may turn the PUT into a GET, which would succeed without storing anything.
        let client = self.putter.get_or_try_init(|| self.client(redirect::Policy::none())).await?;
        retry(FEW_TRIES, || async {
            let (content, size) = file.open()?;
            let sent = transfer::send_body(client.put(url.clone()), size, transfer::chunks(content), |put| put.send());
            successful(sent.await??).map(drop)
        })
        .await
    }
}

fn successful(response: reqwest::Response) -> Transferred<reqwest::Response> {
    match response.error_for_status()? {
        response if response.status().is_success() => Ok(response),
        response => Err(TransferError::lasting(format!("the server answered {}", response.status()))),
    }
}

/// The same file, ready to be written from its start.
pub fn emptied(file: &File) -> std::io::Result<File> {
    let mut file = file.try_clone()?;
    file.set_len(0)?;
    file.rewind()?;
    Ok(file)
}
