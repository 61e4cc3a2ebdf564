//! What VOs, sites and jobs must not be able to do.

use gridmoot_api::admin::{NewToken, NewVo, Role};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{JobFilter, JobState, LogRange, LogStream};

use crate::support::*;

#[tokio::test]
async fn a_vo_cannot_tell_that_anothers_job_exists_and_a_site_cannot_submit() {
    let federation = Federation::up(1, 1).await;
    let (member, go) = (&federation.member, federation.shared("go"));
    let id = submit(member, &shell(&until_exists(&go))).await;
    reaches(member, id, JobState::Running).await;

    let rival = federation.add_vo("rival").await;
    let absent = JobId::from_number(1);
    let answers = async |id: JobId| {
        let log = rival.log(id, LogStream::Stdout, LogRange::default()).await;
        [refusal(rival.job(id).await), refusal(rival.cancel(id).await), refusal(log)]
            .map(|problem| (problem.status, problem.detail.replace(&id.to_string(), "ID")))
    };
    assert_eq!(answers(id).await, answers(absent).await);
    assert_eq!(answers(id).await.map(|(status, _)| status), [404; 3]);
    assert_eq!(rival.jobs(&JobFilter::default()).await.unwrap().jobs, []);
    assert_eq!(refusal(rival.add_vo(&NewVo { name: "more".parse().unwrap(), user: None }).await).status, 403);

    let site = member.job(id).await.unwrap().site.unwrap();
    let issued =
        federation.admin.issue_token(&NewToken { bearer: Role::Site { site }, expires_in_s: None }).await.unwrap();
    let site = federation.client(&issued.token);
    assert_eq!(refusal(site.submit(&command(&["true"]), None).await).status, 403);
    federation.admin.revoke_token(issued.info.id).await.unwrap();
    assert_eq!(refusal(site.whoami().await).status, 401);

    std::fs::write(go, "").unwrap();
    assert_eq!(ended(member, id).await.state, JobState::Succeeded);
}

#[tokio::test]
async fn a_job_is_not_root_and_reaches_neither_tokens_nor_database() {
    if !is_root("jobs under their own account") {
        return;
    }
    let federation = Federation::up_with(1, 1, |up| _ = up.env("BROKER_SECRET", "hidden")).await;
    let _site = federation.add_site("north", |site| _ = site.args(["--vo=demo", "--scheduler=builtin"])).await;
    // Jobs may now walk up to the state folders, so that only their own modes protect them.
    std::fs::set_permissions(federation.private(""), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();

    let mut files = Vec::new();
    for state in ["gridmoot", "north"].map(|name| federation.private(name)) {
        let all = walkdir::WalkDir::new(&state).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        let secret = |path: &&str| {
            [".token", "/env", "/postgres.log", "/PG_VERSION", "/.s.PGSQL.5432"].iter().any(|end| path.ends_with(end))
        };
        files.extend(all.filter_map(|entry| entry.path().to_str().filter(secret).map(str::to_owned)));
    }
    assert!(files.iter().filter(|file| file.ends_with(".s.PGSQL.5432")).count() == 2, "{files:?}");
    assert!(files.iter().any(|file| file.ends_with(".token")), "{files:?}");

    for site in federation.member.sites().await.unwrap().sites {
        let mut probe = shell(
            r#"id -un; env; for file; do [ -r "$file" ] || [ -w "$file" ] && echo "OPEN $file"; done; ls /proc/self/fd"#,
        );
        probe.command.extend(["probe".into()].into_iter().chain(files.clone()));
        probe.requires.sites = vec![site.name];
        let seen = output(&federation.member, submit(&federation.member, &probe).await).await;
        assert!(seen.starts_with("nobody\n") && !seen.contains("OPEN") && !seen.contains("hidden"), "{seen}");
        assert!(seen.ends_with("\n0\n1\n2\n3\n"), "the job inherited descriptors: {seen}");
    }
}
