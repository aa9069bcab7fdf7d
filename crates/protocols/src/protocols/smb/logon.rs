//! Who logs on with NTLM (MS-NLMP, section 2.2.1.3).

use memchr::memmem;
use weir_rules::Buffer;

use super::files::narrow;
use super::wire::{number, part};
use crate::parser::Output;

/// The signature and type of an AUTHENTICATE message, which is found wherever SPNEGO has wrapped it.
const AUTHENTICATE: &[u8] = b"NTLMSSP\0\x03\0\0\0";

/// Takes a request to set up a session.
pub(super) fn session_setup(out: &mut Output, command: &str, request: &[u8]) -> Option<()> {
    let message = &request[memmem::find(request, AUTHENTICATE)?..];
    let text = |at: usize| part(message, number(message, at + 4, 4)?, number(message, at, 2)?).map(narrow);
    let (domain, user) = (text(28)?, text(36)?);
    out.message(|transaction, direction| {
        transaction.note("command", command.as_bytes());
        transaction.keep(Buffer::SmbDomain, direction, &domain);
        transaction.keep(Buffer::SmbUser, direction, &user);
    });
    Some(())
}
