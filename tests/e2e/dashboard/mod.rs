//! The dashboard in real Chromium. It needs Debian's `chromium` and `chromium-driver`.

mod browser;

use gridmoot_api::job::JobState;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::config::read_secret;

use self::browser::{Browser, ENTER, TAB};
use crate::support::{Federation, ended, eventually, folder, reaches, shell, submit, until_exists};

const MARKUP: &str = "<script>alert(1)</script>";

#[tokio::test]
async fn a_member_finds_follows_and_cancels_a_job_and_an_admin_compares_policies() {
    if which::which("chromedriver").is_err() {
        return eprintln!("skipped: chromedriver is not installed");
    }
    let (federation, home) = (Federation::up(1, 2).await, folder(0o700));
    let (member, gate) = (&federation.member, federation.shared("gate"));
    let named = |name: &str, script: &str| JobSpec { name: Some(name.into()), ..shell(script) };
    ended(member, submit(member, &named("bystander", "true")).await).await;
    let never = until_exists(&federation.shared("never"));
    let script = format!("echo line $((6 * 7)); {}; printf '<%s>later' b; {never}", until_exists(&gate));
    let job = submit(member, &named(MARKUP, &script)).await;
    reaches(member, job, JobState::Running).await;
    let (browser, url) = (Browser::start(home.path()).await, member.url());

    browser.open(url.as_str()).await;
    let token = read_secret(&federation.private("gridmoot/member.token")).unwrap();
    browser.type_into("#token", &format!("{token}{ENTER}")).await;
    assert!(browser.shows("Signed in as").await.contains(MARKUP));
    assert_eq!(browser.evaluate("document.cookie").await, "");

    browser.click("nav a[href='/jobs']").await;
    browser.loaded(&format!("{url}jobs")).await;
    browser.type_into("input[name=name]", &format!("<scr{ENTER}")).await;
    browser.loaded(&format!("{url}jobs?state=&name=%3Cscr&user=&site=")).await;
    assert!(!browser.shows(MARKUP).await.contains("bystander"));
    browser.click("td.name a").await;
    browser.loaded(&format!("{url}jobs/{job}")).await;
    browser.shows("line 42").await;
    std::fs::write(&gate, "").unwrap();
    browser.shows("<b>later").await;

    browser.type_into("button[popovertarget=confirm]", ENTER).await;
    browser.shows("Cancel this job?").await;
    browser.press(&[TAB, ENTER]).await;
    assert_eq!(ended(member, job).await.state, JobState::Cancelled);
    eventually("the button is gone", async || (!browser.shows("Timeline").await.contains("Cancel job")).then_some(()))
        .await;

    browser.become_a_phone().await;
    for path in
        ["", "sites", "sites/local-1", "jobs", &format!("jobs/{job}"), "workflows", "usage", "predictions", "docs"]
    {
        browser.open(&format!("{url}{path}")).await;
        let fits = "document.documentElement.scrollWidth <= innerWidth && document.scripts.length == 0";
        assert_eq!(browser.evaluate(fits).await, true, "/{path}");
    }
    browser.click("form[action='/sign-out'] button").await;
    browser.shows("Sign in to Gridmoot").await;

    let token = read_secret(&federation.private("gridmoot/meta/admin.token")).unwrap();
    browser.type_into("#token", &format!("{token}{ENTER}")).await;
    browser.shows("Signed in as admin").await;
    browser.open(&format!("{url}policies")).await;
    browser.click("form[action='/policies'] button").await;
    assert!(browser.shows("Mean slowdown of 1 job").await.contains("least-loaded"));
    assert_eq!(browser.quit().await, Vec::<serde_json::Value>::new());
}
