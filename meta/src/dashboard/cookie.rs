//! The dashboard's two cookies.

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};

use crate::app::App;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Cookie {
    /// A session's id.
    Session,
    /// Set while pages reload themselves.
    Live,
}

impl Cookie {
    /// Browsers share cookies between ports, so two federations on one machine need different names.
    fn name(self, request: &HttpRequest) -> String {
        let port = request.connection_info().host().rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
        let prefix = if is_secure(request) { "__Host-" } else { "" };
        format!("{prefix}gridmoot_{self}{}", port.map(|port| format!("_{port}")).unwrap_or_default())
    }

    pub fn read(self, request: &HttpRequest) -> Option<&str> {
        let name = self.name(request);
        let pairs =
            request.headers().get_all(header::COOKIE).flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
        pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&name)?.strip_prefix('=')).next()
    }

    /// With no value, it deletes the cookie.
    pub fn write(self, request: &HttpRequest, value: Option<&str>, mut response: HttpResponse) -> HttpResponse {
        let secure = if is_secure(request) { "; Secure" } else { "" };
        let (value, age) = value.map_or(("", "; Max-Age=0"), |value| (value, ""));
        let line = format!("{}={value}; Path=/; HttpOnly; SameSite=Strict{secure}{age}", self.name(request));
        response.headers_mut().append(header::SET_COOKIE, HeaderValue::try_from(line).expect("the values are ASCII"));
        response
    }
}

pub fn is_secure(request: &HttpRequest) -> bool {
    let listen = &App::of(request).config.listen;
    listen.tls_cert.is_some() || listen.behind_proxy
}
