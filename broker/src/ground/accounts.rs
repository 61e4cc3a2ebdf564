//! Which account each VO gets, and what those accounts can reach.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gridmoot_api::name::VoName;
use gridmoot_node::account::Account;
use gridmoot_platform::database::PRIVATE_ACCOUNT;

use crate::config::VoConfig;

pub fn assign(vos: &BTreeMap<VoName, VoConfig>) -> Result<BTreeMap<VoName, Account>> {
    ensure!(!vos.is_empty(), "the site accepts no VO: name one with --vo, or in a [vos.NAME] table");
    ensure!(
        vos.len() == 1 || nix::unistd::geteuid().is_root(),
        "without root a site broker serves one VO, because two VOs never share an account"
    );
    let mut accounts: BTreeMap<VoName, Account> = BTreeMap::new();
    for (vo, config) in vos {
        let account = config.account.as_deref().map_or_else(Account::fallback, Account::named);
        let account = account.with_context(|| format!("cannot run the jobs of VO {vo}"))?;
        if account.is_foreign() && account.name == PRIVATE_ACCOUNT {
            bail!("VO {vo} cannot have the account {PRIVATE_ACCOUNT}, which owns the database");
        }
        if let Some((other, _)) = accounts.iter().find(|(_, taken)| taken.uid == account.uid) {
            bail!(
                "VOs {other} and {vo} would share the account {}: give each its own, as in --vo {vo}=ACCOUNT",
                account.name
            );
        }
        accounts.insert(vo.clone(), account);
    }
    Ok(accounts)
}

/// Asks `test`, such as `-x`, of a path on the account's behalf.
pub fn may(account: &Account, test: &str, path: &Path) -> Result<bool> {
    Ok(account
        .command("test")
        .arg(test)
        .arg(std::path::absolute(path)?)
        .status()
        .context("cannot run `test`")?
        .success())
}

/// Makes sure that jobs cannot read a file that holds a secret.
pub fn hide(secret: &Path, account: &Account) -> Result<()> {
    if !account.is_foreign() || !may(account, "-r", secret)? {
        return Ok(());
    }
    let hidden = fs::set_permissions(secret, Permissions::from_mode(0o600)).is_ok() && !may(account, "-r", secret)?;
    ensure!(hidden, "jobs could read {}, as {}: make it readable by root alone", secret.display(), account.name);
    tracing::info!("{} is now readable by its owner alone, so that jobs cannot read it", secret.display());
    Ok(())
}
