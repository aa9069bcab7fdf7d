//! The keywords of FTP.

use super::content::one_of;
use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::FtpData;
use crate::Buffer::*;
use crate::Direction::{ToClient, ToServer};
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::choice;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "FTP", apps: &[FtpData], keywords: &[
    keyword(&["ftpdata_command"], Value(ftp_command), "`stor` or `retr`: the command that opened this data channel."),
    keyword(&["ftp.command"], Named("ftp", Some(ToServer)), "The command, such as `RETR`."),
    keyword(&["ftp.command_data"], Named("ftp", Some(ToServer)), "Its argument."),
    keyword(&["ftp.completion_code"], Named("ftp", Some(ToClient)), "The code of each reply."),
    keyword(&["ftp.reply"], Named("ftp", Some(ToClient)), "The text of each reply."),
    keyword(&["ftp.reply_received"], Numbers("ftp", None, ANSWERS), "`yes` or `no`: the command had a reply."),
    keyword(&["ftp.dynamic_port"], Numbers("ftp", None, &[]), "The port of the data channel that it announces."),
    keyword(&["ftp.mode"], Numbers("ftp", None, &[("passive", 0), ("active", 1)]), "`active` or `passive`."),
]};

const ANSWERS: &[(&str, u64)] = &[("yes", 1), ("true", 1), ("on", 1), ("no", 0), ("false", 0), ("off", 0)];

fn ftp_command(draft: &mut Draft, text: &str) -> Result {
    let command = choice(text, &[("stor", "stor"), ("retr", "retr")])?;
    draft.require_apps(FAMILY.apps)?;
    draft.test(FtpDataCommand, one_of(&[command], false))
}
