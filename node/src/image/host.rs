//! The `host` engine: the node's own programs, in a file system whose `/` is the job's folder.

use std::io;

use gridmoot_api::spec::capability::Engine;

use super::{ImageStep, locate};
use crate::account::Account;

/// Seen read-only, if the node has them. The last holds the resolver's settings under systemd.
const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys", "/run/systemd/resolve"];

impl ImageStep<'_> {
    pub(super) fn host_arguments(&self) -> io::Result<Vec<String>> {
        let mut arguments: Vec<String> = Vec::new();
        let mut bind =
            |flag: &str, source: &str, target: &str| arguments.extend([flag, source, target].map(Into::into));
        bind("--bind", &self.layout.fence.folder().to_string_lossy(), "/");
        SYSTEM.iter().for_each(|folder| bind("--ro-bind-try", folder, folder));
        bind("--bind", "/proc", "/proc");
        bind("--dev-bind", "/dev", "/dev");

        // All of the job's folder is in view already, but for what the node's folders now cover.
        let site: Vec<_> = self.site_mounts().collect();
        let mut covered = self.job_mounts()?;
        covered.retain(|own| {
            SYSTEM.iter().any(|folder| own.target.starts_with(folder))
                || site.iter().any(|mount| own.target.starts_with(&mount.target))
        });
        for mount in site.iter().chain(&covered) {
            let flag = if mount.writable { "--bind" } else { "--ro-bind" };
            bind(flag, &mount.source.to_string_lossy(), &mount.target.to_string_lossy());
        }
        arguments.extend(["--chdir".into(), self.workdir(), "--".into()]);
        arguments.extend(self.step.command.iter().cloned());
        Ok(arguments)
    }
}

/// Checks that `account` can use the `host` engine on this machine. Many systems allow no user namespaces.
pub fn probe(account: &Account) -> io::Result<()> {
    let output = account.command(locate(Engine::Host, None)?).args(["--ro-bind", "/", "/", "true"]).output()?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())) }
}
