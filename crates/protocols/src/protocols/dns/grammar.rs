//! The strict grammar of DNS (RFC 1035, sections 3.3 and 4.1). What is outside it counts as an
//! [ambiguity](crate::Context::count_ambiguities).

use super::message::{Message, Record};
use crate::formats::reader::Reader;

const MAX_LABEL: usize = 63;

/// Whether a message has all that it claims, and each record's data has the form of its type.
pub(in crate::protocols) fn allows(message: Message) -> bool {
    message.is_whole()
        && message.questions().all(|question| is_name(message, question.name))
        && message.records().all(|record| is_name(message, record.name) && has_form(message, &record))
}

fn is_name(message: Message, at: usize) -> bool {
    let mut longest = 0;
    message.walk_name(at, |label| longest = longest.max(label.len())).is_ok() && longest <= MAX_LABEL
}

fn has_form(message: Message, record: &Record) -> bool {
    // So many bytes, then so many names, and then so many bytes.
    let has_names = |before, names, after| {
        let next = |at, _| message.name_end(at).filter(|_| is_name(message, at));
        (0..names).try_fold(record.end - record.data.len() + before, next).is_some_and(|at| at + after == record.end)
    };
    match record.kind {
        // An update deletes records by naming them without data (RFC 2136).
        _ if record.data.is_empty() => true,
        // A and AAAA.
        1 => record.data.len() == 4,
        28 => record.data.len() == 16,
        // NS, CNAME and PTR; MX; SRV; SOA.
        2 | 5 | 12 => has_names(0, 1, 0),
        15 => has_names(2, 1, 0),
        33 => has_names(6, 1, 0),
        6 => has_names(0, 2, 20),
        // TXT.
        16 => Reader(record.data).is_list(1),
        _ => record.has_whole_options(),
    }
}
