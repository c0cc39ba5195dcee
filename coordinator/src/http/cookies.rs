//! Names and reads the dashboard's cookies.

use axum::http::{HeaderMap, header};
use cookie::Cookie;

pub const SESSION_COOKIE: &str = "benchfleet_session";

pub const THEME_COOKIE: &str = "benchfleet_theme";

pub fn get_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|header_value| header_value.to_str().ok())
        .flat_map(Cookie::split_parse);
    cookies.flatten().find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
}

pub fn get_session_cookie(headers: &HeaderMap) -> Option<String> {
    get_cookie(headers, SESSION_COOKIE)
}
