//! The routes of the cluster's listener. Each checks the caller before it reads a body.

use std::sync::Arc;

use actix_web::body::SizedStream;
use actix_web::http::{Method, StatusCode};
use actix_web::web::{Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use futures_util::TryStreamExt;
use gridmoot_api::files::transfer::{self, TransferError};
use gridmoot_api::limits::JOB_BYTES;
use gridmoot_node::spool::Part;
use gridmoot_platform::http::{self, Endpoint, HttpError, read_json, segment};

use super::Cluster;
use super::runs::RunOn;

/// A log chunk in Base64, or the output of an `exec` with every byte escaped.
const NODE_BODY_BYTES: usize = 8 << 20;
const HEARTBEAT_BYTES: usize = 64 << 10;
/// A profile in which each of a thousand processes sends to every other.
const OPERATOR_BODY_BYTES: usize = 64 << 20;

type Answer = Result<HttpResponse, HttpError>;

pub fn configure(routes: &mut ServiceConfig, cluster: Arc<Cluster>) {
    http::mount(routes.app_data(Data::from(cluster)), endpoints());
}

/// Every route of the cluster's listener.
fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::POST, "/v1/node/heartbeat", heartbeat),
        Endpoint::new(Method::POST, "/v1/node/runs/{run}/{what}", run),
        Endpoint::new(Method::GET, "/v1/node/runs/{run}/inbox/{name}", from_inbox),
        Endpoint::new(Method::PUT, "/v1/node/runs/{run}/outbox/{name}", to_outbox),
        Endpoint::new(Method::POST, "/v1/node/answers/{task}", answer),
        Endpoint::new(Method::POST, "/v1/node/launches", launch),
        Endpoint::new(Method::GET, "/v1/cluster", status),
        Endpoint::new(Method::GET, "/v1/cluster/processes", processes),
        Endpoint::new(Method::GET, "/v1/cluster/audit", audit),
        Endpoint::new(Method::POST, "/v1/cluster/changes", change),
        Endpoint::new(Method::POST, "/v1/cluster/exec", exec),
        Endpoint::new(Method::POST, "/v1/cluster/calibrate", calibrate),
        Endpoint::new(Method::POST, "/v1/cluster/map", map),
    ]
}

fn ok(value: impl serde::Serialize) -> Answer {
    Ok(HttpResponse::Ok().json(value))
}

/// Work that changes the store and then memory must not be dropped in between, as a handler is when its client goes.
async fn to_its_end<T: 'static>(work: impl Future<Output = Result<T, HttpError>> + 'static) -> Result<T, HttpError> {
    actix_web::rt::spawn(work).await.map_err(HttpError::internal)?
}

async fn heartbeat(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let node = cluster.node(&request)?;
    ok(cluster.heartbeat(node, read_json(&request, body, HEARTBEAT_BYTES).await?).await?)
}

fn run_of(cluster: &Cluster, request: &HttpRequest) -> Result<RunOn, HttpError> {
    Ok(RunOn { node: cluster.node(request)?, id: segment(request, "run", "run")? })
}

async fn run(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let run = run_of(&cluster, &request)?;
    to_its_end(async move {
        match request.match_info().query("what") {
            "claim" => ok(cluster.claim(run, read_json(&request, body, NODE_BODY_BYTES).await?).await?),
            "log" => ok(cluster.take_log(run, read_json(&request, body, NODE_BODY_BYTES).await?)?),
            "progress" => ok(cluster.take_headway(run, read_json(&request, body, NODE_BODY_BYTES).await?)?),
            "inbox" => ok(cluster.workplace_of(run)?.parcels(run.id, Part::Inbox).names()),
            "end" => ok(cluster.take_end(run, read_json(&request, body, NODE_BODY_BYTES).await?).await?),
            other => Err(HttpError::not_found(format!("a run has no {other}"))),
        }
    })
    .await
}

async fn from_inbox(cluster: Data<Cluster>, request: HttpRequest) -> Answer {
    let (run, name) = (run_of(&cluster, &request)?, request.match_info().query("name"));
    let (file, size) = cluster.workplace_of(run)?.parcels(run.id, Part::Inbox).open(name).map_err(unmovable)?;
    Ok(HttpResponse::Ok().body(SizedStream::new(size, transfer::chunks(file))))
}

async fn to_outbox(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let (run, name) = (run_of(&cluster, &request)?, request.match_info().query("name"));
    let workplace = cluster.workplace_of(run)?;
    let outbox = workplace.parcels(run.id, Part::Outbox);
    let draft = outbox.make().and_then(|()| outbox.draft(name)).map_err(unmovable)?;
    let saved = transfer::save(body.map_err(TransferError::transient), draft).await;
    saved.map_err(|error| if error.is_transient { HttpError::unavailable(error) } else { unmovable(error) })?;
    ok(outbox.keep(name).map_err(unmovable)?)
}

fn unmovable(cause: impl std::fmt::Display) -> HttpError {
    HttpError::new(StatusCode::CONFLICT, format!("the site broker cannot move a file: {cause}"))
}

async fn answer(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let (node, task) = (cluster.node(&request)?, segment(&request, "task", "task")?);
    cluster.take_answer(node, task, read_json(&request, body, NODE_BODY_BYTES).await?);
    ok(())
}

async fn launch(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let attempt = cluster.launching_job(&request)?;
    ok(cluster.launch(attempt, read_json(&request, body, JOB_BYTES).await?).await?)
}

async fn status(cluster: Data<Cluster>, request: HttpRequest) -> Answer {
    cluster.operator(&request)?;
    let status = cluster.state().status();
    ok(status)
}

async fn processes(cluster: Data<Cluster>, request: HttpRequest) -> Answer {
    cluster.operator(&request)?;
    ok(cluster.processes().await)
}

async fn audit(cluster: Data<Cluster>, request: HttpRequest) -> Answer {
    cluster.operator(&request)?;
    ok(cluster.store.audit_log().await?)
}

async fn change(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    let (operator, change) = (cluster.operator(&request)?, read_json(&request, body, OPERATOR_BODY_BYTES).await?);
    ok(to_its_end(async move { cluster.change(operator, change).await }).await?)
}

async fn exec(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    ok(cluster.exec(cluster.operator(&request)?, read_json(&request, body, JOB_BYTES).await?).await?)
}

async fn calibrate(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    ok(cluster.calibrate(cluster.operator(&request)?, read_json(&request, body, JOB_BYTES).await?).await?)
}

async fn map(cluster: Data<Cluster>, request: HttpRequest, body: Payload) -> Answer {
    cluster.operator(&request)?;
    let question = read_json(&request, body, OPERATOR_BODY_BYTES).await?;
    ok(cluster.state().map(question)?)
}
