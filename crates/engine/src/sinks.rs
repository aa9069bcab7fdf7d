//! Opens the sink that a member's target names.

use std::net::ToSocketAddrs;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use weir_io::{IfaceSink, NullSink, PcapSink, RingSink, Sink, Stop, VxlanSink, WhenFull, net};

use crate::bundled::Bundled;
use crate::outlet::OpenSink;
use crate::{Error, Member, Result, SinkConfig, Target};

/// The circumstances in which a sink is opened.
#[derive(Clone)]
pub(crate) struct Occasion {
    pub(crate) bundled: Option<Arc<Bundled>>,
    pub(crate) live: bool,
    /// Whether a capture file that is there already holds packets that cannot be had again.
    pub(crate) keep_files: bool,
}

pub(crate) fn open(member: &Member, occasion: &Occasion) -> Result<OpenSink> {
    let config = &member.sink;
    // A ring is a queue already, and copying into it costs less than waking a thread.
    let direct = config.rate.is_none() && matches!(member.target, Target::Null | Target::Ring(_));
    let give_up = Stop::default();
    // On its own thread a sink may wait even for a live link: the queue before it does the dropping.
    let when_full = if direct && occasion.live { WhenFull::Drop } else { WhenFull::Wait(give_up.clone()) };
    let sink: Box<dyn Sink> = match &member.target {
        Target::Null | Target::Sensor => Box::new(NullSink::default()),
        Target::Pcap(path) => {
            if occasion.keep_files {
                move_aside(path)?;
            }
            Box::new(PcapSink::create(path, config.rotate)?)
        }
        Target::Iface { name, mac } => Box::new(IfaceSink::open(name, *mac, when_full)?.segmenting(config.segment)),
        Target::Veth { ours, .. } => Box::new(IfaceSink::open(ours, None, when_full)?.segmenting(config.segment)),
        Target::Vxlan(address) => {
            let unknown = |cause: &dyn std::fmt::Display| Error::Failed(format!("cannot resolve {address}: {cause}"));
            let addresses = address.to_socket_addrs().map_err(|error| unknown(&error))?;
            let address = addresses.min().ok_or_else(|| unknown(&"it has no address"))?;
            Box::new(VxlanSink::open(address, config.vni, when_full)?.segmenting(config.segment))
        }
        Target::Ring(name) => Box::new(RingSink::create(name, &config.ring, when_full)?),
    };
    Ok(OpenSink {
        sink,
        direct,
        give_up,
        bundled: occasion.bundled.clone().filter(|_| member.target == Target::Sensor),
    })
}

/// Whether the sink that was opened for `old` also serves `new`.
pub(crate) fn is_reusable(old: &Member, new: &Member) -> bool {
    let (SinkConfig { rate, vni, rotate, segment, ring, .. }, sink) = (&old.sink, &new.sink);
    old.target == new.target
        && match new.target {
            Target::Null => rate.is_some() == sink.rate.is_some(),
            Target::Pcap(_) => *rotate == sink.rotate,
            Target::Sensor => true,
            Target::Iface { .. } | Target::Veth { .. } => *segment == sink.segment,
            Target::Vxlan(_) => (*vni, *segment) == (sink.vni, sink.segment),
            Target::Ring(_) => rate.is_some() == sink.rate.is_some() && *ring == sink.ring,
        }
}

/// Renames an earlier recording after the time of its last write, so that a restart does not wipe it.
fn move_aside(path: &Path) -> Result<()> {
    let Some(file) = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() > 0) else {
        return Ok(());
    };
    let written = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let mut names = (written.as_secs()..).map(|seconds| path.with_extension(format!("{seconds}.pcap")));
    let kept = names.find(|name| !name.exists()).expect("some name is free");
    std::fs::rename(path, &kept).map_err(|error| Error::Failed(format!("cannot rename {}: {error}", path.display())))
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
