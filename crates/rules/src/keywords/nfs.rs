//! The keywords of NFS.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Nfs;
use crate::Buffer::*;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "NFS", apps: &[Nfs], keywords: &[
    keyword(&["nfs.version", "nfs_version"], Number(NfsVersion), "A call's version."),
    keyword(&["nfs_procedure"], Number(NfsProcedure), "Its procedure. Version 4 has only 0 and 1."),
]};
