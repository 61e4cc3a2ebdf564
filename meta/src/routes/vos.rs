//! `/v1/vos`

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post, put};
use gridmoot_api::admin::{IssuedToken, NewVo, Vo, VoList};
use gridmoot_api::name::VoName;
use gridmoot_api::share::Share;
use gridmoot_platform::http::HttpError;

use super::{Answer, input};
use crate::app::App;
use crate::auth::Caller;
use crate::registry::Change;
use crate::store;

routes!(list_vos, add_vo, set_share);

/// List VOs
///
/// A member sees only their own.
#[utoipa::path(tag = "VOs", responses((status = 200, description = "The VOs", body = VoList)))]
#[get("/v1/vos")]
async fn list_vos(app: Data<App>, caller: Caller) -> Answer<VoList> {
    let own = caller.owner_scope()?.vo();
    let mut vos = store::vos::list(&mut *app.database.get().await?).await?;
    vos.retain(|vo| own.is_none_or(|own| vo.name == *own));
    Ok(Json(VoList { vos }))
}

/// Register a VO
#[utoipa::path(
    tag = "VOs",
    request_body = NewVo,
    responses((status = 201, description = "The token of its first member", body = IssuedToken)),
)]
#[post("/v1/vos")]
async fn add_vo(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.admin()?;
    let vo = input::small_body(&request, body).await?;
    Ok(HttpResponse::Created().json(Change::begin(&app, &caller).await?.add_vo(vo).await?))
}

/// Set a VO's weight in fair share, and its quotas
#[utoipa::path(
    tag = "VOs",
    params(("name" = VoName, Path)),
    request_body = Share,
    responses((status = 200, description = "The VO", body = Vo)),
)]
#[put("/v1/vos/{name}/share")]
async fn set_share(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<Vo> {
    caller.admin()?;
    let (name, share) = (input::segment(&request, "name", "VO named")?, input::small_body(&request, body).await?);
    Ok(Json(Change::begin(&app, &caller).await?.set_share(name, share).await?))
}
