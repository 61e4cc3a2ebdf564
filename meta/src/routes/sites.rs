//! `/v1/sites`

use std::sync::Arc;

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, delete, get, post};
use gridmoot_api::admin::{IssuedToken, NewSite, Role};
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::site::{Site, SiteList};
use gridmoot_api::summary::Detail;
use gridmoot_platform::http::HttpError;

use super::{Answer, input};
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::engine::calls::{ListSites, Rejection};
use crate::registry::Change;

routes!(list_sites, add_site, add_peer, remove_site, drain_site, resume_site);

/// List sites
///
/// A member sees the sites that accept their VO, an operator their own, and an admin all.
#[utoipa::path(tag = "Sites", responses((status = 200, description = "The sites", body = SiteList)))]
#[get("/v1/sites")]
async fn list_sites(app: Data<App>, caller: Caller) -> Answer<SiteList> {
    Ok(Json(SiteList { sites: visible(&app, caller.scope()?).await? }))
}

/// The sites in `scope`. A VO is told nothing of the others that they serve.
pub async fn visible(app: &App, scope: Scope<'_>) -> Result<Vec<Site>, HttpError> {
    let mut sites = app.engine.call(ListSites).await?;
    sites.retain_mut(|site| match (scope, &mut site.summary) {
        (Scope::Everything, _) => true,
        (Scope::Site(own), _) => site.name == *own,
        (Scope::Vo(vo), Some(summary)) if summary.vos.contains(vo) => {
            let summary = Arc::make_mut(summary);
            summary.vos.retain(|accepted| accepted == vo);
            summary.allowances.retain(|allowance| allowance.vo == *vo);
            Arc::make_mut(&mut summary.capabilities).locations.retain_mut(|location| {
                location.vos.retain(|allowed| allowed == vo);
                !location.vos.is_empty()
            });
            let own_only = |vos: &mut Option<Vec<VoName>>| vos.iter_mut().for_each(|vos| vos.retain(|it| it == vo));
            match &mut summary.detail {
                Detail::Full(clusters) => clusters.iter_mut().for_each(|cluster| own_only(&mut cluster.vos)),
                Detail::Openings(clusters) => clusters.iter_mut().for_each(|cluster| own_only(&mut cluster.vos)),
                Detail::Aggregate(_) => {}
            }
            true
        }
        (Scope::Vo(_), _) => false,
    });
    Ok(sites)
}

/// Register a site
#[utoipa::path(
    tag = "Sites",
    request_body = NewSite,
    responses((status = 201, description = "The token of the site's broker", body = IssuedToken)),
)]
#[post("/v1/sites")]
async fn add_site(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    register(&app, &caller, &request, body, |site| Role::Site { site }).await
}

/// Register another federation as a site
#[utoipa::path(
    tag = "Sites",
    request_body = NewSite,
    responses((status = 201, description = "The token of its meta-broker", body = IssuedToken)),
)]
#[post("/v1/peers")]
async fn add_peer(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    register(&app, &caller, &request, body, |site| Role::Peer { site }).await
}

async fn register(
    app: &App,
    caller: &Caller,
    request: &HttpRequest,
    body: Payload,
    bearer: fn(SiteName) -> Role,
) -> Result<HttpResponse, HttpError> {
    caller.admin()?;
    let NewSite { name } = input::small_body(request, body).await?;
    Ok(HttpResponse::Created().json(Change::begin(app, caller).await?.add_site(name, bearer).await?))
}

/// Remove a site
///
/// Its tokens are revoked, and its unfinished attempts count as lost.
#[utoipa::path(tag = "Sites", params(("name" = SiteName, Path)), responses((status = 204, description = "Removed")))]
#[delete("/v1/sites/{name}")]
async fn remove_site(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    caller.admin()?;
    let name = input::segment(&request, "name", "site named")?;
    Change::begin(&app, &caller).await?.remove_site(name).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Drain a site
///
/// It finishes the jobs that it is running, and is given no more.
#[utoipa::path(
    tag = "Sites",
    params(("name" = SiteName, Path)),
    responses((status = 200, description = "The site", body = Site)),
)]
#[post("/v1/sites/{name}/drain")]
async fn drain_site(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Site> {
    set_draining(&app, &caller, &request, true).await
}

/// Give a drained site jobs again
#[utoipa::path(
    tag = "Sites",
    params(("name" = SiteName, Path)),
    responses((status = 200, description = "The site", body = Site)),
)]
#[post("/v1/sites/{name}/resume")]
async fn resume_site(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Site> {
    set_draining(&app, &caller, &request, false).await
}

async fn set_draining(app: &App, caller: &Caller, request: &HttpRequest, draining: bool) -> Answer<Site> {
    let name = input::segment(request, "name", "site named")?;
    caller.operates(&name)?;
    Change::begin(app, caller).await?.set_draining(&name, draining).await?;
    let site = app.engine.call(ListSites).await?.into_iter().find(|site| site.name == name);
    Ok(Json(site.ok_or(Rejection::NoSuchSite(name))?))
}
