//! Choosing a new flow's sensor.

mod balancer;
mod buckets;
mod ftp;
mod hash;
mod member;

pub(crate) use balancer::{Balancer, Opening};
pub use ftp::FtpSessions;
pub use member::{Member, MemberState};
