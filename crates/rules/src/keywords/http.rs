//! The buffers of HTTP/1 and HTTP/2.

use super::keyword::{Family, Kind::*, keyword};
use super::pcre;
use crate::Buffer::{self, *};
use crate::Dialect::Suricata;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, first_word};
use crate::syntax::{Fault, Result, shorten};
use crate::{AppProto, Cause, Direction, Rule, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "HTTP", apps: &[AppProto::Http, AppProto::Http2], keywords: &[
    keyword(&["http.method"], Sticky(HttpMethod), "The request's method."),
    keyword(&["http.uri"], Sticky(HttpUri), "The URI, normalised."),
    keyword(&["http.uri.raw"], Sticky(HttpUriRaw), "The URI as sent."),
    keyword(&["http.request_line", "http_request_line", "http_raw_request"], Sticky(HttpRequestLine),
        "The request line."),
    keyword(&["http.host"], Sticky(HttpHost), "The host, in lower case and without a port."),
    keyword(&["http.host.raw"], Sticky(HttpHostRaw), "The host as sent."),
    keyword(&["http.user_agent"], Sticky(HttpUserAgent), "`User-Agent`."),
    keyword(&["http.referer", "http_referer"], Sticky(HttpReferer), "`Referer`."),
    keyword(&["http.accept", "http_accept"], Sticky(HttpAccept), "`Accept`."),
    keyword(&["http.accept_enc", "http_accept_enc"], Sticky(HttpAcceptEncoding), "`Accept-Encoding`."),
    keyword(&["http.accept_lang", "http_accept_lang"], Sticky(HttpAcceptLanguage), "`Accept-Language`."),
    keyword(&["http.request_header"], Sticky(HttpRequestHeader), "Each request header, as `name: value`."),
    keyword(&["http.request_body"], Sticky(HttpRequestBody), "The request's body."),
    keyword(&["http.stat_code"], Sticky(HttpStatusCode), "The status code."),
    keyword(&["http.stat_msg"], Sticky(HttpStatusMessage), "The status text."),
    keyword(&["http.response_line", "http_response_line", "http_raw_status"], Sticky(HttpResponseLine),
        "The status line."),
    keyword(&["http.server"], Sticky(HttpServer), "`Server`."),
    keyword(&["http.location"], Sticky(HttpLocation), "`Location`."),
    keyword(&["http.response_header"], Sticky(HttpResponseHeader), "Each response header, as `name: value`."),
    keyword(&["http.response_body"], Flag(response_body), "The buffer of the response's decoded body."),
    keyword(&["http.protocol", "http_protocol", "http_version"], Sticky(HttpProtocol),
        "The version, as in `HTTP/1.1`."),
    keyword(&["http.start", "http_start"], Sticky(HttpStart), "The first line and the headers."),
    keyword(&["http.header"], Sticky(HttpHeader), "The headers, normalised, without cookies."),
    keyword(&["http.header.raw"], Sticky(HttpHeaderRaw), "The headers as sent."),
    keyword(&["http.header_names", "http_header_names"], Sticky(HttpHeaderNames), "The headers' names, between CRLFs."),
    keyword(&["http.cookie"], Sticky(HttpCookie), "`Cookie` or `Set-Cookie`."),
    keyword(&["http.connection", "http_connection"], Sticky(HttpConnection), "`Connection`."),
    keyword(&["http.content_type", "http_content_type"], Sticky(HttpContentType), "`Content-Type`."),
    keyword(&["http.content_len", "http_content_len"], Sticky(HttpContentLength), "`Content-Length`."),
    keyword(&["http_method"], Modifier(HttpMethod), "As `http.method`."),
    keyword(&["http_uri"], Modifier(HttpUri), "As `http.uri`. Snort 3 may add `:path`, `:query` or `:fragment`."),
    keyword(&["http_raw_uri"], Modifier(HttpUriRaw), "As `http.uri.raw`, with the same parts."),
    keyword(&["http_host"], Modifier(HttpHost), "As `http.host`.").only(&[Suricata]),
    keyword(&["http_raw_host"], Modifier(HttpHostRaw), "As `http.host.raw`.").only(&[Suricata]),
    keyword(&["http_user_agent"], Modifier(HttpUserAgent), "As `http.user_agent`.").only(&[Suricata]),
    keyword(&["http_client_body"], Modifier(HttpRequestBody), "As `http.request_body`."),
    keyword(&["http_stat_code"], Modifier(HttpStatusCode), "As `http.stat_code`."),
    keyword(&["http_stat_msg"], Modifier(HttpStatusMessage), "As `http.stat_msg`."),
    keyword(&["http_header"], Modifier(HttpHeader), "As `http.header`. Snort 3 may add `:field NAME`."),
    keyword(&["http_raw_header"], Modifier(HttpHeaderRaw), "As `http.header.raw`, with the same argument."),
    keyword(&["http_cookie", "http_raw_cookie"], Modifier(HttpCookie), "As `http.cookie`, which is never normalised."),
    keyword(&["http_server_body"], Flag(server_body), "The modifier for `http.response_body`.").only(&[Suricata]),
]};

fn response_body(draft: &mut Draft) -> Result {
    draft.select(FileData).and_then(|()| draft.require_http_response())
}

fn server_body(draft: &mut Draft) -> Result {
    draft.move_content(FileData).and_then(|()| draft.require_http_response())
}

/// Selects a buffer as Snort 3 does, or the part of it that an argument names.
pub(super) fn select_part(draft: &mut Draft, mut buffer: Buffer, text: &str) -> Result {
    let mut pattern = None;
    for argument in Arguments::new(text) {
        match (buffer, first_word(argument)) {
            (HttpHeader | HttpHeaderRaw, ("field", name)) if is_token(name) => match header_buffer(name) {
                Some(own) => buffer = own,
                None => (buffer, pattern) = (HttpHeaderRaw, Some(format!(r"(?im)^\Q{name}\E:[ \t]*([^\r\n]*)"))),
            },
            (HttpUri | HttpUriRaw, ("path", "")) => pattern = Some(r"^(?:\w+://[^/]*)?([^?#]*)".into()),
            (HttpUri | HttpUriRaw, ("query", "")) => pattern = Some(r"^[^?#]*\?([^#]*)".into()),
            (HttpUri | HttpUriRaw, ("fragment", "")) => pattern = Some("(?s)#(.*)".into()),
            // These tell Snort when to look. The sensor looks once a transaction has every buffer of the rule.
            (_, ("with_header" | "with_body" | "with_trailer", "")) => {}
            (_, ("request", "")) => draft.require_direction(Direction::ToServer)?,
            _ => {
                let reason = format!("the argument `{}` is not supported", shorten(argument));
                return Err(Fault::new(Cause::Unsupported, argument, reason));
            }
        }
    }
    draft.select(buffer)?;
    match pattern.map(|pattern| pcre::plain(draft, &pattern)) {
        Some(regex) => draft.transform(crate::Transform::Capture(regex)),
        None => Ok(()),
    }
}

fn is_token(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// The buffer of a header that has its own.
fn header_buffer(name: &str) -> Option<Buffer> {
    let own = [("user-agent", HttpUserAgent), ("referer", HttpReferer), ("content-type", HttpContentType)];
    own.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
}

/// Refuses a content that the lower-cased host can never have.
pub(crate) fn check_contents(rule: &Rule) -> std::result::Result<(), &'static str> {
    let hosts = rule.searches.iter().filter(|search| search.buffer == HttpHost && search.transforms.is_empty());
    let is_upper =
        |step: &Step| matches!(step, Step::Content(c) if !c.nocase && c.bytes.iter().any(u8::is_ascii_uppercase));
    if hosts.flat_map(|search| &search.steps).any(is_upper) {
        return Err("the host is in lower case, so a content with capitals never matches; use `http.host.raw`");
    }
    Ok(())
}
