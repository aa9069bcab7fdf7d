//! The keywords of Kerberos.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Kerberos;
use crate::Buffer::*;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, choice, negation, number};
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
    draft.require_apps(FAMILY.apps)?;
    draft.test(KerberosTicketEncryption, Step::Number(tests))
}
