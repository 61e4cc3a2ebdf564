//! `/v1/tokens` and `/v1/whoami`

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::admin::{IssuedToken, NewToken, Role, Rotation, TokenInfo, TokenList};
use gridmoot_platform::http::HttpError;

use super::{Answer, input};
use crate::app::App;
use crate::auth::Caller;
use crate::registry::Change;
use crate::store;

routes!(whoami, list_tokens, issue_token, rotate_token, revoke_token);

/// Say what the caller's token is
#[utoipa::path(tag = "Tokens", responses((status = 200, description = "Its bearer", body = Role)))]
#[get("/v1/whoami")]
async fn whoami(caller: Caller) -> Json<Role> {
    Json(caller.role.clone())
}

/// List tokens, without their secrets
#[utoipa::path(tag = "Tokens", responses((status = 200, description = "The tokens", body = TokenList)))]
#[get("/v1/tokens")]
async fn list_tokens(app: Data<App>, caller: Caller) -> Answer<TokenList> {
    caller.admin()?;
    Ok(Json(TokenList { tokens: store::tokens::list(&mut *app.database.get().await?).await? }))
}

/// Issue a token
#[utoipa::path(
    tag = "Tokens",
    request_body = NewToken,
    responses((status = 201, description = "The token", body = IssuedToken)),
)]
#[post("/v1/tokens")]
async fn issue_token(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.admin()?;
    let token = input::small_body(&request, body).await?;
    Ok(HttpResponse::Created().json(Change::begin(&app, &caller).await?.issue_token(token).await?))
}

/// Replace a token
#[utoipa::path(
    tag = "Tokens",
    params(("id" = uuid::Uuid, Path)),
    request_body = Rotation,
    responses((status = 201, description = "The new token", body = IssuedToken)),
)]
#[post("/v1/tokens/{id}/rotate")]
async fn rotate_token(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.admin()?;
    let (id, rotation) = (input::segment(&request, "id", "token")?, input::small_body(&request, body).await?);
    Ok(HttpResponse::Created().json(Change::begin(&app, &caller).await?.rotate_token(id, rotation).await?))
}

/// Revoke a token
#[utoipa::path(
    tag = "Tokens",
    params(("id" = uuid::Uuid, Path)),
    responses((status = 200, description = "The token", body = TokenInfo)),
)]
#[post("/v1/tokens/{id}/revoke")]
async fn revoke_token(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<TokenInfo> {
    caller.admin()?;
    let id = input::segment(&request, "id", "token")?;
    Ok(Json(Change::begin(&app, &caller).await?.revoke_token(id).await?))
}
