//! Files, whichever protocol carries them.

use super::content::literal;
use super::keyword::{Family, Kind::*, keyword};
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::names::FILE_CARRIERS;
use crate::{Buffer, Content, Step};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Files", apps: FILE_CARRIERS, keywords: &[
    keyword(&["file.data", "file_data"], Sticky(Buffer::FileData),
        "An HTTP body, a mail attachment, a file by FTP or SMB."),
    keyword(&["file.name"], Sticky(Buffer::FileName), "The file's name."),
    keyword(&["filename"], Value(file_name), "`[!]\"text\"`: the name has this text, in any case."),
    keyword(&["fileext"], Value(extension), "`[!]\"text\"`: the name has this extension, in any case."),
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
