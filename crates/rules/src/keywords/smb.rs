//! The keywords of SMB.

use super::keyword::{Family, Kind::*, keyword};
use crate::AppProto::Smb;
use crate::Buffer;

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "SMB", apps: &[Smb], keywords: &[
    keyword(&["smb.share", "smb_share"], Sticky(Buffer::SmbShare), "The share that the client connects to."),
    keyword(&["smb.named_pipe", "smb_named_pipe"], Sticky(Buffer::SmbNamedPipe),
        "The same, if it is a share of pipes."),
    keyword(&["smb.ntlmssp_user"], Sticky(Buffer::SmbUser), "The user who logs on with NTLM."),
    keyword(&["smb.ntlmssp_domain"], Sticky(Buffer::SmbDomain), "That user's domain."),
    keyword(&["smb.version"], Numbers("smb", None, &[]), "1 or 2, which includes 3."),
]};
