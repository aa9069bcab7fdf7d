//! Files, whichever protocol carries them.

use std::sync::Arc;

use super::content::literal;
use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::context::{entries, read_text};
use crate::draft::Draft;
use crate::syntax::names::FILE_CARRIERS;
use crate::syntax::value::{Arguments, Ends, choice, comparison, negation, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Buffer, Cause, Content, Dataset, Step, Store};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Files", apps: FILE_CARRIERS, keywords: &[
    keyword(&["file.data", "file_data"], Sticky(Buffer::FileData),
        "An HTTP body, a mail attachment, a file by FTP, SMB or NFS."),
    keyword(&["file.name"], Sticky(Buffer::FileName), "The file's name."),
    keyword(&["filename"], Value(file_name), "`[!]\"text\"`: the name has this text, in any case."),
    keyword(&["fileext"], Value(extension), "`[!]\"text\"`: the name has this extension, in any case."),
    keyword(&["filesize"], Value(file_size), "A comparison of the file's size, once it has ended.").only(&[Suricata]),
    keyword(&["file.magic"], Named("", None), "What libmagic says of the file's first bytes."),
    keyword(&["filemagic"], Value(magic), "`[!]\"text\"`: that has this text, in any case.").only(&[Suricata]),
    keyword(&["filemd5"], Value(|d, text| hash(d, text, "file.md5", 16)),
        "`[!]FILE`: the whole file's MD5 is in this list.").only(&[Suricata]),
    keyword(&["filesha1"], Value(|d, text| hash(d, text, "file.sha1", 20)), "The same for SHA-1.").only(&[Suricata]),
    keyword(&["filesha256"], Value(|d, text| hash(d, text, "file.sha256", 32)), "For SHA-256.").only(&[Suricata]),
    keyword(&["filestore"], Optional(store), "`[request|response|both][, file|tx|ssn]`: keeps the transaction's \
        files, or with `ssn` the flow's.").only(&[Suricata]),
]};

fn file_name(draft: &mut Draft, text: &str) -> Result {
    let content = Content { nocase: true, ..literal(draft, text)? };
    draft.test(Buffer::FileName, Step::Content(content))
}

fn extension(draft: &mut Draft, text: &str) -> Result {
    let mut content = Content { nocase: true, ends_with: true, ..literal(draft, text)? };
    content.bytes.insert(0, b'.');
    draft.test(Buffer::FileName, Step::Content(content))
}

fn file_size(draft: &mut Draft, text: &str) -> Result {
    let (direction, text) = super::leading_direction(text);
    let step = Step::Number(vec![comparison(text, u64::MAX, Ends::Excluded)?]);
    draft.test_named("file.size", vec![step]).direction = direction;
    Ok(())
}

fn magic(draft: &mut Draft, text: &str) -> Result {
    let content = Content { nocase: true, ..literal(draft, text)? };
    draft.test_named("file.magic", vec![Step::Content(content)]);
    Ok(())
}

/// The list has a digest at the start of each line, as `md5sum` writes them.
fn hash(draft: &mut Draft, text: &str, buffer: &'static str, length: usize) -> Result {
    let (negated, file) = negation(text);
    let in_dir = draft.context.lookups.hash_list_dir.as_ref().map(|dir| dir.join(unquoted(file)));
    let path = in_dir.filter(|path| path.exists()).unwrap_or_else(|| draft.beside_rule(unquoted(file)));
    draft.context.datasets.files.push(path.clone());
    let fault = |reason| Fault::new(Cause::File, file, reason);
    let mut set = Dataset::default();
    for (line, number) in entries(&read_text(&path).map_err(fault)?) {
        let digest =
            line.split_whitespace().next().and_then(|word| hex::decode(word).ok()).filter(|it| it.len() == length);
        set.insert(
            &digest.ok_or_else(|| fault(format!("{}:{number}: expected {} hex digits", path.display(), 2 * length)))?,
        );
    }
    draft.test_named(buffer, vec![Step::InSet { set: Arc::new(set), negated }]);
    Ok(())
}

fn store(draft: &mut Draft, text: &str) -> Result {
    let (request, response) = ([true, false], [false, true]);
    let sides = [
        ("request", request),
        ("to_server", request),
        ("response", response),
        ("to_client", response),
        ("both", [true; 2]),
    ];
    let scopes = [("file", false), ("tx", false), ("ssn", true), ("flow", true)];
    let mut arguments = Arguments::new(text);
    let directions = arguments.next().map_or(Ok([false; 2]), |word| choice(word, &sides))?;
    let whole_flow = arguments.next().map_or(Ok(false), |word| choice(word, &scopes))?;
    draft.extension.store = Some(Store { directions, whole_flow });
    if text.is_empty() {
        draft.test_named("file.start", Vec::new());
    }
    arguments.finish()
}
