//! What the splitters of one group must agree on, so that related flows meet.

use std::sync::Arc;

use super::ftp::FtpSessions;
use super::hosts::HostRoutes;

/// Which sensors have the FTP control channels, and the hosts that rules track. Clones share what they learn.
///
/// Related flows can reach different capture threads, so give the splitters of one group the same: see
/// [`Splitter::share_related_flows`](crate::Splitter::share_related_flows).
#[derive(Clone, Default)]
pub struct RelatedFlows {
    pub(super) ftp: Arc<FtpSessions>,
    pub(super) hosts: Arc<HostRoutes>,
}
