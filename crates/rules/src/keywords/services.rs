//! The protocols that have only a few keywords each.

use super::content::one_of;
use super::{Family, Kind::*, keyword};
use crate::AppProto::*;
use crate::Buffer::*;
use crate::Dialect::{Snort2, Snort3};
use crate::parse::value::{Arguments, choice, compare, name, negation, number, unquoted};
use crate::parse::{Draft, Fault, Result};
use crate::{Content, NumberTest, Operand, Regex, Step};

#[rustfmt::skip]
pub(super) const DNS: Family = Family { title: "DNS", apps: &[Dns], keywords: &[
    keyword(&["dns.query", "dns_query"], Sticky(DnsQuery), "Each name that a request asks for."),
    keyword(&["dns.opcode"], Number(DnsOpcode), "The opcode."),
]};

#[rustfmt::skip]
pub(super) const SSH: Family = Family { title: "SSH", apps: &[Ssh], keywords: &[
    keyword(&["ssh.proto", "ssh_proto"], Sticky(SshProtocol), "The banner's protocol version."),
    keyword(&["ssh.software", "ssh_software"], Sticky(SshSoftware), "The banner's software."),
    keyword(&["ssh.protoversion"], Value(ssh_version), "The version is this; `2_compat` is 2 or 1.99."),
    keyword(&["ssh.softwareversion"], Value(ssh_software), "The software starts with this."),
    keyword(&["ssh.hassh"], Sticky(Hassh), "The client's HASSH digest."),
    keyword(&["ssh.hassh.string"], Sticky(HasshString), "The text that it is made from."),
    keyword(&["ssh.hassh.server"], Sticky(HasshServer), "The server's HASSH digest."),
    keyword(&["ssh.hassh.server.string"], Sticky(HasshServerString), "The text that it is made from."),
]};

#[rustfmt::skip]
pub(super) const FTP: Family = Family { title: "FTP", apps: &[FtpData], keywords: &[
    keyword(&["ftpdata_command"], Value(ftp_command), "`stor` or `retr`: the command that opened this data channel."),
]};

#[rustfmt::skip]
pub(super) const SIP: Family = Family { title: "SIP", apps: &[Sip], keywords: &[
    keyword(&["sip.method"], Sticky(SipMethod), "The request's method."),
    keyword(&["sip.uri"], Sticky(SipUri), "Its URI."),
    keyword(&["sip.request_line"], Sticky(SipRequestLine), "Its first line."),
    keyword(&["sip.stat_code"], Sticky(SipStatusCode), "The response's status code."),
    keyword(&["sip.stat_msg"], Sticky(SipStatusMessage), "Its status text."),
    keyword(&["sip.response_line"], Sticky(SipResponseLine), "Its first line."),
    keyword(&["sip.protocol"], Sticky(SipProtocol), "The version, as in `SIP/2.0`."),
    keyword(&["sip_header"], Sticky(SipHeader), "The headers.").only(&[Snort2, Snort3]),
    keyword(&["sip_body"], Sticky(SipBody), "The body.").only(&[Snort2, Snort3]),
    keyword(&["sip_method"], Value(sip_method), "A list of methods, or `!` and one method.").only(&[Snort2, Snort3]),
    keyword(&["sip_stat_code"], Value(sip_status), "A list of codes; one digit is a class.").only(&[Snort2, Snort3]),
]};

#[rustfmt::skip]
pub(super) const SNMP: Family = Family { title: "SNMP", apps: &[Snmp], keywords: &[
    keyword(&["snmp.version"], Number(SnmpVersion), "1, 2 or 3."),
    keyword(&["snmp.pdu_type"], Number(SnmpPduType), "The PDU's type."),
    keyword(&["snmp.community"], Sticky(SnmpCommunity), "The community."),
    keyword(&["snmp.usm"], Sticky(SnmpUser), "The user of version 3."),
]};

#[rustfmt::skip]
pub(super) const KERBEROS: Family = Family { title: "Kerberos", apps: &[Kerberos], keywords: &[
    keyword(&["krb5_msg_type"], Number(KerberosMessageType), "The message's type."),
    keyword(&["krb5_err_code"], Number(KerberosErrorCode), "The code of an error message."),
    keyword(&["krb5.cname", "krb5_cname"], Sticky(KerberosClientName), "Each part of the client's name."),
    keyword(&["krb5.sname", "krb5_sname"], Sticky(KerberosServerName), "Each part of the server's name."),
    keyword(&["krb5.ticket_encryption"], Value(encryption),
        "`weak` (neither AES nor Camellia), `!weak`, or a list of numbers and names such as `rc4-hmac`."),
]};

#[rustfmt::skip]
pub(super) const IKE: Family = Family { title: "IKE", apps: &[Ike], keywords: &[
    keyword(&["ike.init_spi"], Sticky(IkeInitiatorSpi), "The initiator's SPI, in hex."),
    keyword(&["ike.resp_spi"], Sticky(IkeResponderSpi), "The responder's."),
    keyword(&["ike.exchtype"], Number(IkeExchangeType), "The exchange type."),
    keyword(&["ike.vendor"], Sticky(IkeVendor), "Each vendor id, in hex."),
    keyword(&["ike.key_exchange_payload"], Sticky(IkeKeyExchange), "The public key."),
    keyword(&["ike.key_exchange_payload_length"], Number(IkeKeyExchangeLength), "Its length."),
    keyword(&["ike.nonce_payload"], Sticky(IkeNonce), "The nonce."),
    keyword(&["ike.nonce_payload_length"], Number(IkeNonceLength), "Its length."),
    keyword(&["ike.chosen_sa_attribute"], Value(ike_attribute), "What the responder chose, as in `alg_enc=7`."),
]};

#[rustfmt::skip]
pub(super) const NFS: Family = Family { title: "NFS", apps: &[Nfs], keywords: &[
    keyword(&["nfs.version", "nfs_version"], Number(NfsVersion), "A call's version."),
    keyword(&["nfs_procedure"], Number(NfsProcedure), "Its procedure. Version 4 has only 0 and 1."),
]};

fn ike_attribute(draft: &mut Draft, text: &str) -> Result {
    #[rustfmt::skip]
    const TYPES: &[(&str, u64)] = &[
        ("alg_enc", 1), ("alg_hash", 2), ("alg_auth", 3), ("alg_dh", 4), ("sa_group_type", 5), ("sa_life_type", 11),
        ("sa_life_duration", 12), ("alg_prf", 13), ("sa_key_length", 14), ("sa_field_size", 15),
    ];
    let (kind, value) = unquoted(text).split_once('=').ok_or_else(|| Fault::expected("`NAME=NUMBER`", text))?;
    let attribute = choice(kind.trim(), TYPES)? << 32 | u64::from(number::<u32>(value.trim())?);
    draft.require_apps(IKE.apps)?;
    draft.test(IkeChosenAttribute, Step::Number(vec![compare("=", attribute)?]))
}

fn ssh_version(draft: &mut Draft, text: &str) -> Result {
    match name(unquoted(text))? {
        "2_compat" => draft.test(SshProtocol, one_of(&["2", "2.0", "1.99"], false)),
        version => draft.test(SshProtocol, one_of(&[version], false)),
    }
}

fn ssh_software(draft: &mut Draft, text: &str) -> Result {
    let bytes: Vec<u8> = name(unquoted(text))?.into();
    let span = Some(Operand::Literal(bytes.len() as i64));
    draft.test(SshSoftware, Step::Content(Content { bytes, span, ..Content::default() }))
}

fn ftp_command(draft: &mut Draft, text: &str) -> Result {
    let command = choice(text, &[("stor", "stor"), ("retr", "retr")])?;
    draft.require_apps(FTP.apps)?;
    draft.test(FtpDataCommand, one_of(&[command], false))
}

fn sip_method(draft: &mut Draft, text: &str) -> Result {
    let (negated, list) = negation(unquoted(text));
    let methods: Vec<&str> = Arguments::new(list).map(name).collect::<Result<_>>()?;
    draft.test(SipMethod, one_of(&methods, negated))
}

fn sip_status(draft: &mut Draft, text: &str) -> Result {
    let code = |text: &str| match number(text)? {
        code @ (1..=9u16 | 100..=999) => Ok(code.to_string()),
        _ => Err(Fault::expected("one digit or three", text)),
    };
    let pattern = Arguments::new(unquoted(text)).map(code).collect::<Result<Vec<_>>>()?.join("|").into_bytes();
    let regex = Regex { pattern, anchored: true, dollar_end_only: false };
    draft.test(SipStatusCode, Step::Pcre { regex, relative: false, negated: false })
}

/// IANA's Kerberos encryption type numbers.
#[rustfmt::skip]
const ENCRYPTION_TYPES: &[(&str, u64)] = &[
    ("des-cbc-crc", 1), ("des-cbc-md4", 2), ("des-cbc-md5", 3), ("des3-cbc-md5", 5), ("des3-cbc-sha1", 7),
    ("des3-cbc-sha1-kd", 16), ("aes128-cts-hmac-sha1-96", 17), ("aes256-cts-hmac-sha1-96", 18),
    ("aes128-cts-hmac-sha256-128", 19), ("aes256-cts-hmac-sha384-192", 20), ("rc4-hmac", 23), ("rc4-hmac-exp", 24),
    ("camellia128-cts-cmac", 25), ("camellia256-cts-cmac", 26),
];

fn encryption(draft: &mut Draft, text: &str) -> Result {
    let between = NumberTest::between;
    let listed = |word: &str| match word.starts_with(|c: char| c.is_ascii_digit()) {
        true => number::<u16>(word).map(u64::from),
        false => choice(word, ENCRYPTION_TYPES),
    };
    let tests = match negation(text) {
        (false, "weak") => vec![between(0, 16), between(21, 24), between(27, u64::MAX)],
        (true, "weak") => vec![between(17, 20), between(25, 26)],
        _ => Arguments::new(text).map(|word| listed(word).map(NumberTest::equal)).collect::<Result<_>>()?,
    };
    draft.require_apps(KERBEROS.apps)?;
    draft.test(KerberosTicketEncryption, Step::Number(tests))
}
