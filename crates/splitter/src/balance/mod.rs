//! Choosing a new flow's sensor.

mod balancer;
mod buckets;
mod ftp;
mod hash;
mod hosts;
mod member;
mod related;

pub(crate) use balancer::{Balancer, Opening};
pub use member::{Member, MemberState};
pub use related::RelatedFlows;
