//! Tokens from an outside issuer, which the test runs on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix_web::{HttpRequest, web};
use gridmoot_api::admin::Role;
use gridmoot_api::client::ClientError;
use gridmoot_api::job::JobFilter;
use gridmoot_api::problem::Problem;
use gridmoot_platform::http::{ListenConfig, serve};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn signing_key() -> EncodingKey {
    EncodingKey::from_ec_der(&rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der())
}

fn sign(algorithm: Algorithm, key_id: &str, key: &EncodingKey, claims: &Value) -> String {
    jsonwebtoken::encode(&Header { kid: Some(key_id.into()), ..Header::new(algorithm) }, claims, key).unwrap()
}

#[tokio::test]
async fn only_a_good_token_works_and_only_within_its_scopes() {
    let key = signing_key();
    let mut public = Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap();
    public.common.key_id = Some("first".into());
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let (url, _issuer) = serve(&ListenConfig::loopback(0), move |routes| {
        let (public, counted) = (public.clone(), counted.clone());
        let answer = move |request: HttpRequest| {
            counted.fetch_add(1, Ordering::Relaxed);
            let base = format!("http://{}", request.connection_info().host());
            std::future::ready(web::Json(json!({"issuer": base, "jwks_uri": format!("{base}/keys"), "keys": [public]})))
        };
        routes.route("/{any:.*}", web::get().to(answer));
    })
    .unwrap();
    let issuer = url.as_str().trim_end_matches('/');

    let trusted = serde_json::from_value(json!({"url": issuer, "audiences": ["grid"], "vos": ["demo"]})).unwrap();
    let grid = Grid::start_with(|config| config.issuers.push(trusted)).await;
    let _site = grid.add_site("north", 1).await;
    let bearer = |token: &str| grid.client(token);
    let now = chrono::Utc::now().timestamp();
    let claims = |changes: Value| {
        let mut claims = json!({
            "iss": issuer, "sub": "ada", "aud": "grid", "exp": now + 3600, "wlcg.ver": "1.0", "wlcg.groups": ["/demo"],
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    };
    let with = |changes| bearer(&sign(Algorithm::ES256, "first", &key, &claims(changes)));

    let untrusted = refusal(with(json!({"iss": format!("{issuer}/other")})).whoami().await);
    assert_eq!((untrusted.0, requests.load(Ordering::Relaxed)), (401, 0));
    assert!(matches!(with(json!({})).whoami().await.unwrap(), Role::Member { vo, .. } if vo.as_str() == "demo"));
    with(json!({"aud": ["else", "https://wlcg.cern.ch/jwt/v1/any"]})).whoami().await.unwrap();

    let good = sign(Algorithm::ES256, "first", &key, &claims(json!({})));
    // The header is {"alg":"none","kid":"first"}.
    let unsigned = format!("eyJhbGciOiJub25lIiwia2lkIjoiZmlyc3QifQ.{}.", good.split('.').nth(1).unwrap());
    let wrong = [
        (with(json!({"exp": now - 5})), "expired"),
        (with(json!({"nbf": now + 1800})), "not valid yet"),
        (with(json!({"aud": "else"})), "audience"),
        (with(json!({"aud": null})), "aud"),
        (bearer(&unsigned), "RS256 or ES256"),
        (
            bearer(&sign(Algorithm::HS256, "first", &EncodingKey::from_secret(&[7; 32]).unwrap(), &claims(json!({})))),
            "RS256 or",
        ),
        (bearer(&sign(Algorithm::ES256, "first", &signing_key(), &claims(json!({})))), "signature"),
        (bearer(&sign(Algorithm::ES256, "second", &key, &claims(json!({})))), "no key"),
    ];
    for (client, cause) in wrong {
        let Err(ClientError::Refused(Problem { status, detail, .. })) = client.whoami().await else {
            panic!("{cause}: not refused");
        };
        assert!(status == 401 && detail.contains(cause), "{cause}: {status} {detail}");
    }

    let scoped = |scope: &str| with(json!({"scope": scope}));
    assert_eq!(refusal(scoped("compute.read").submit(&job(), None).await).0, 403);
    assert_eq!(refusal(scoped("storage.read:/").jobs(&JobFilter::default()).await).0, 403);
    let id = scoped("compute.create").submit(&job(), None).await.unwrap().id;
    let creator = scoped("compute.create compute.read");
    assert_eq!(refusal(creator.cancel(id).await).0, 403);
    let prune = |scope| scoped(scope).request(Method::POST, &["v1", "storage", "prune"]).body(r#"{"unused_for_s": 0}"#);
    assert_eq!(prune("compute.create").send().await.unwrap().status(), 403);
    assert_eq!(prune("compute.modify").send().await.unwrap().status(), 200);
    let (http, escaped) = creator.request(Method::POST, &[]).build_split();
    let mut escaped = escaped.unwrap();
    escaped.url_mut().set_path(&format!("/v1/jobs/{id}/%63ancel"));
    assert_eq!(http.execute(escaped).await.unwrap().status(), 403);
    assert!(!scoped("compute.read").job(id).await.unwrap().cancel_requested);
    scoped("compute.cancel").cancel(id).await.unwrap();
}
