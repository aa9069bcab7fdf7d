//! Opens the sink that a member's target names.

use std::sync::Arc;

use weir_io::{OpenRequest, Sink, SinkAddress, Stop, WhenFull, net};

use crate::bundled::Bundled;
use crate::config::{Member, Target};
use crate::error::Result;
use crate::plan::Addresses;

/// An open sink, and how it is to be driven.
pub(crate) struct OpenSink {
    pub(super) sink: Box<dyn Sink>,
    /// Whether sending is so cheap that a capture thread should do it, and save the hand-over.
    pub(super) is_direct: bool,
    /// Makes the sink give up on a reader that takes nothing.
    pub(super) give_up: Stop,
    /// For a bundled sensor: what takes the bursts, once the sink has counted them.
    pub(super) bundled: Option<Arc<Bundled>>,
}

/// What the sinks of a run have in common.
pub(crate) struct SinkOpener<'a> {
    pub(crate) bundled: Option<Arc<Bundled>>,
    pub(crate) addresses: &'a Addresses,
    pub(crate) is_live: bool,
    pub(crate) is_service: bool,
    pub(crate) has_started: bool,
}

impl SinkOpener<'_> {
    /// It neither waits for DNS nor touches a file that is there already.
    pub(crate) fn open(&self, member: &Member) -> Result<OpenSink> {
        let spec = member.target.sink();
        let settings = member.sink.settings(spec.kind());
        let is_direct = is_direct(member);
        let give_up = Stop::default();
        // On its own thread a sink may wait even for a live link: the queue before it does the dropping.
        let when_full = if is_direct && self.is_live { WhenFull::Drop } else { WhenFull::Wait(give_up.clone()) };
        let mut request = OpenRequest::new(&spec, &settings, when_full);
        request.keeps_files = self.is_service || self.has_started;
        request.recreates_files = self.is_service || self.is_live;
        if spec.kind().address == SinkAddress::Host {
            request.socket_address = self.addresses.get(&spec.address());
        }
        let bundled = self.bundled.clone().filter(|_| member.target == Target::Sensor);
        Ok(OpenSink { sink: request.open()?, is_direct, give_up, bundled })
    }
}

/// Pacing sleeps, which a capture thread must not.
fn is_direct(member: &Member) -> bool {
    member.target.sink().kind().is_direct && member.sink.rate.is_none()
}

/// Whether the sink that was opened for `old` also serves `new`.
pub(crate) fn is_reusable(old: &Member, new: &Member) -> bool {
    let kind = new.target.sink().kind();
    old.target == new.target
        && is_direct(old) == is_direct(new)
        && old.sink.settings(kind).agrees_with(&new.sink.settings(kind), kind.keys)
}

/// A veth pair that exists for as long as this does.
pub(crate) struct Veth(String);

impl Veth {
    /// Makes the pair, if `target` is one.
    pub(crate) fn of(target: &Target) -> Result<Option<Self>> {
        let Target::Veth { ours, theirs, mtu } = target else { return Ok(None) };
        net::create_veth(ours, theirs, *mtu)?;
        Ok(Some(Self(ours.clone())))
    }
}

impl Drop for Veth {
    fn drop(&mut self) {
        if let Err(error) = net::delete_link(&self.0) {
            tracing::warn!("{error}");
        }
    }
}
