//! The keywords of SSH.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Ssh;
use crate::Buffer::*;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{name, unquoted};
use crate::{Content, Operand, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SSH", apps: &[Ssh], keywords: &[
    keyword(&["ssh.proto", "ssh_proto"], Sticky(SshProtocol), "The banner's protocol version."),
    keyword(&["ssh.software", "ssh_software"], Sticky(SshSoftware), "The banner's software."),
    keyword(&["ssh.protoversion"], Value(ssh_version), "The version is this; `2_compat` is 2 or 1.99."),
    keyword(&["ssh.softwareversion"], Value(ssh_software), "The software starts with this."),
    keyword(&["ssh.hassh"], Sticky(Hassh), "The client's HASSH digest."),
    keyword(&["ssh.hassh.string"], Sticky(HasshString), "The text that it is made from."),
    keyword(&["ssh.hassh.server"], Sticky(HasshServer), "The server's HASSH digest."),
    keyword(&["ssh.hassh.server.string"], Sticky(HasshServerString), "The text that it is made from."),
]};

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
