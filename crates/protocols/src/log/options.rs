//! What can be chosen about a protocol's record.

use bytesize::ByteSize;
use serde::Deserialize;

/// The options of one type of record. [`RecordOptions::keys_of`] tells which of them a type reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RecordOptions {
    /// More members than the basic ones.
    pub extended: bool,
    /// The members, or the headers, to log by name.
    pub custom: Vec<String>,
    /// The version of the DNS record: 2 or 3.
    pub version: Option<u8>,
    /// Whether DNS requests are logged.
    pub requests: Option<bool>,
    /// Whether DNS responses are.
    pub responses: Option<bool>,
    /// `detailed`, `grouped` or both: how DNS answers are listed.
    pub formats: Vec<String>,
    /// The types of DNS question, or the SMB commands, to log. None is all.
    pub types: Vec<String>,
    /// Whose HTTP headers are all logged.
    pub dump_all_headers: Option<HeaderDump>,
    /// `body`, `subject` or both: the parts of a mail whose MD5 is logged.
    pub md5: Vec<String>,
    /// How much of each list of recipients in a mail's headers is logged.
    pub header_limit: Option<usize>,
    /// Whether JA3 is logged in Suricata's shape even if no rule reads it.
    pub ja3: bool,
    /// Whether JA4 is logged.
    pub ja4: Option<bool>,
    /// Whether a TLS session that is resumed, and so shows no certificate, is logged.
    pub session_resumption: Option<bool>,
    /// Whether passwords are logged.
    pub passwords: Option<bool>,
    /// How much of an MQTT string is logged.
    pub string_log_limit: Option<ByteSize>,
    /// Whether a WebSocket message is logged in base64.
    pub payload_base64: bool,
    /// Whether it is logged as text.
    pub payload_printable: bool,
}

/// Whose headers `dump_all_headers` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum HeaderDump {
    /// Nobody's.
    None,
    /// The client's.
    Request,
    /// The server's.
    Response,
    /// Both sides'.
    Both,
}

impl RecordOptions {
    /// The keys that have an effect on records of this type.
    pub fn keys_of(event_type: &str) -> &'static [&'static str] {
        match event_type {
            "http" => &["extended", "custom", "dump_all_headers"],
            "dns" => &["version", "requests", "responses", "formats", "types"],
            "tls" => &["extended", "custom", "ja3", "ja4", "session_resumption"],
            "quic" => &["ja4"],
            "smtp" => &["extended", "custom", "md5", "header_limit"],
            "smb" => &["types"],
            "dhcp" => &["extended"],
            "mqtt" => &["passwords", "string_log_limit"],
            "pgsql" => &["passwords"],
            "websocket" => &["payload_base64", "payload_printable"],
            _ => &[],
        }
    }

    pub(crate) fn lists(list: &[String], word: &str) -> bool {
        list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
    }
}

/// How a transaction is to be described.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct View<'a> {
    /// Whether the shape is Suricata 8's, and not Weir's own.
    pub is_suricata: bool,
    /// Whether it goes into an alert or a file's record. Options that leave whole records out then do not apply.
    pub is_embedded: bool,
    /// Whether only the request is known to the record's reader, as in the record of an uploaded file.
    pub is_request_only: bool,
    /// The protocol that the flow had before, as with STARTTLS.
    pub from_protocol: Option<&'static str>,
    /// The options of the protocol's record.
    pub options: &'a RecordOptions,
}

impl<'a> View<'a> {
    /// Weir's own shape, for a record by itself.
    pub fn new(options: &'a RecordOptions) -> View<'a> {
        View { is_suricata: false, is_embedded: false, is_request_only: false, from_protocol: None, options }
    }

    /// Weir's own shape always has the extended members.
    pub(crate) fn is_extended(&self) -> bool {
        self.options.extended || !self.is_suricata
    }
}
