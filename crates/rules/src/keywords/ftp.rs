//! The keywords of FTP.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::FtpData;
use crate::Buffer::*;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::choice;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "FTP", apps: &[FtpData], keywords: &[
    keyword(&["ftpdata_command"], Value(ftp_command), "`stor` or `retr`: the command that opened this data channel."),
]};

fn ftp_command(draft: &mut Draft, text: &str) -> Result {
    let command = choice(text, &[("stor", "stor"), ("retr", "retr")])?;
    draft.require_apps(FAMILY.apps)?;
    draft.test(FtpDataCommand, one_of(&[command], false))
}
