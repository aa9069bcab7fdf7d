//! Who logs on, with NTLM (MS-NLMP, section 2.2.1.3) or with Kerberos.

use memchr::memmem;

use super::wire::{narrow, number, part};
use crate::parser::prelude::*;
use crate::protocols::kerberos;

/// The signature and type of an AUTHENTICATE message, which is found wherever SPNEGO has wrapped it.
const AUTHENTICATE: &[u8] = b"NTLMSSP\0\x03\0\0\0";
const HAS_VERSION: usize = 0x0200_0000;

/// Takes the security data of a request to set up a session.
pub(super) fn session_setup(transaction: &mut Transaction, request: &[u8]) {
    if let Some(at) = memmem::find(request, AUTHENTICATE) {
        let is_malformed = authenticate(transaction, &request[at..]).is_none();
        transaction.event_if(is_malformed, ToServer, "smb.malformed_ntlmssp_request");
    } else if let Some((realm, names)) = kerberos::ticket(request) {
        transaction.note("realm", realm);
        for name in names {
            transaction.note("sname", name);
        }
    }
}

fn authenticate(transaction: &mut Transaction, message: &[u8]) -> Option<()> {
    let text = |at: usize| part(message, number(message, at + 4, 4)?, number(message, at, 2)?).map(narrow);
    transaction.keep(Buffer::SmbDomain, ToServer, &text(28)?);
    transaction.keep(Buffer::SmbUser, ToServer, &text(36)?);
    transaction.note("host", &text(44).unwrap_or_default());
    if let (Some(flags), Some(&[major, minor, low, high, .., revision])) = (number(message, 60, 4), message.get(64..72))
        && flags & HAS_VERSION != 0
    {
        transaction.note(
            "ntlm",
            format!("{major}.{minor} build {} rev {revision}", u16::from_le_bytes([low, high])).as_bytes(),
        );
    }
    Some(())
}
