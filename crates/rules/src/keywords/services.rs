//! The protocols that have only a few keywords each.

use super::content::one_of;
use super::{Family, Kind::*, keyword};
use crate::AppProto::*;
use crate::Buffer::*;
use crate::Dialect::{Snort2, Snort3};
use crate::parse::value::{Arguments, choice, name, negation, number, unquoted};
use crate::parse::{Draft, Fault, Result};
use crate::{Regex, Step};

#[rustfmt::skip]
pub(super) const DNS: Family = Family { title: "DNS", apps: &[Dns], keywords: &[
    keyword(&["dns.query", "dns_query"], Sticky(DnsQuery), "Each name that a request asks for."),
    keyword(&["dns.opcode"], Number(DnsOpcode), "The opcode."),
]};

#[rustfmt::skip]
pub(super) const SSH: Family = Family { title: "SSH", apps: &[Ssh], keywords: &[
    keyword(&["ssh.proto", "ssh_proto"], Sticky(SshProtocol), "The banner's protocol version."),
    keyword(&["ssh.software", "ssh_software"], Sticky(SshSoftware), "The banner's software."),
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
]};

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
