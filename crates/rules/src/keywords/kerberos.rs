//! The keywords of Kerberos.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Kerberos;
use crate::Buffer::*;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, negation, number};
use crate::vocabulary::KERBEROS_CIPHERS;
use crate::{NumberTest, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Kerberos", apps: &[Kerberos], keywords: &[
    keyword(&["krb5_msg_type"], Number(KerberosMessageType), "The message's type."),
    keyword(&["krb5_err_code"], Number(KerberosErrorCode), "The code of an error message."),
    keyword(&["krb5.cname", "krb5_cname"], Sticky(KerberosClientName), "Each part of the client's name."),
    keyword(&["krb5.sname", "krb5_sname"], Sticky(KerberosServerName), "Each part of the server's name."),
    keyword(&["krb5.ticket_encryption"], Value(encryption),
        "`weak` (neither AES nor Camellia), `!weak`, or a list of numbers and names such as `rc4-hmac`."),
]};

fn encryption(draft: &mut Draft, text: &str) -> Result {
    let between = NumberTest::between;
    let listed = |word: &str| match word.starts_with(|c: char| c.is_ascii_digit()) {
        true => number::<u16>(word).map(u64::from),
        false => choice(word, KERBEROS_CIPHERS),
    };
    let tests = match negation(text) {
        (false, "weak") => vec![between(0, 16), between(21, 24), between(27, u64::MAX)],
        (true, "weak") => vec![between(17, 20), between(25, 26)],
        _ => Arguments::new(text).map(|word| listed(word).map(NumberTest::equal)).collect::<Result<_>>()?,
    };
    draft.require_apps(FAMILY.apps)?;
    draft.test(KerberosTicketEncryption, Step::Number(tests))
}
