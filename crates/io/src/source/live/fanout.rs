//! Sharing an interface between capture threads through `PACKET_FANOUT`.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use libc::SOL_PACKET;
use weir_packet::{Address, LinkType};

use super::socket_filter::Filter;
use super::{assembler, spread};
use crate::error::{Context, Result};
use crate::net::Interface;
use crate::socket;
use crate::source::{Read, Source, SourceStats};

/// The kernel's default limit on a group.
pub(super) const MAX_THREADS: usize = 256;

/// Makes one group of `sources`, which take nothing yet, and gives each its filter. The same traffic goes to the same
/// position in every group.
pub(super) fn share<S: Source + AsFd + 'static>(
    name: &str,
    link: LinkType,
    sources: Vec<S>,
    filters: Vec<Filter>,
) -> Result<Vec<Box<dyn Source>>> {
    let mut group = Group::new(name, link, &sources, filters)?;
    group.form()?;
    Ok(group.into_members(sources))
}

struct Group {
    interface: Interface,
    link: LinkType,
    sockets: Vec<(OwnedFd, Filter)>,
    /// The group's id, and how many sockets have joined it.
    id: u32,
    joined: usize,
    /// The hashes of the tunnels that have been seen in fragments.
    fragmenting: Vec<u32>,
}

impl Group {
    fn new(name: &str, link: LinkType, sources: &[impl AsFd], filters: Vec<Filter>) -> Result<Self> {
        let copies = sources.iter().map(|source| source.as_fd().try_clone_to_owned()).collect::<io::Result<Vec<_>>>();
        let sockets = copies.context(name)?.into_iter().zip(filters).collect();
        Ok(Self { interface: Interface::open(name)?, link, sockets, id: 0, joined: 0, fragmenting: Vec::new() })
    }

    fn into_members<S: Source + 'static>(self, sources: Vec<S>) -> Vec<Box<dyn Source>> {
        let group = Arc::new(Mutex::new(self));
        let member = |source| Member { source, group: group.clone(), is_formed: false, fragmenting: None };
        sources.into_iter().map(|source| Box::new(member(source)) as _).collect()
    }

    /// Says whether the group is complete. Before Linux 6.13, no socket can join while the interface is down.
    fn form(&mut self) -> Result<bool> {
        if self.joined == self.sockets.len() {
            return Ok(true);
        }
        let was_enabled = self.interface.is_enabled();
        match self.join() {
            Ok(()) => Ok(true),
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) && !was_enabled => Ok(false),
            Err(error) => Err(error).context(format_args!("cannot share {} between threads", self.interface.name())),
        }
    }

    fn join(&mut self) -> io::Result<()> {
        for (socket, _) in &self.sockets[self.joined..] {
            let id = if self.joined == 0 { libc::PACKET_FANOUT_FLAG_UNIQUEID << 16 } else { self.id };
            socket::set(socket, SOL_PACKET, libc::PACKET_FANOUT, &(libc::PACKET_FANOUT_CBPF << 16 | id))?;
            self.id = socket::get::<u32>(socket, SOL_PACKET, libc::PACKET_FANOUT)? & 0xffff;
            self.joined += 1;
        }
        self.set_program()?;
        self.sockets.iter().try_for_each(|(socket, filter)| filter.attach(socket))
    }

    fn set_program(&self) -> io::Result<()> {
        let program = spread::for_fanout(self.link, &self.fragmenting);
        socket::set(&self.sockets[0].0, SOL_PACKET, libc::PACKET_FANOUT_DATA, &assembler::as_option(&program))
    }

    /// From now on, one thread gets all of the tunnel with this hash.
    fn keep_whole(&mut self, hash: u32, [from, to]: [Address; 2]) {
        if self.fragmenting.contains(&hash) || self.fragmenting.len() > spread::MAX_FRAGMENTING {
            return;
        }
        self.fragmenting.push(hash);
        let name = self.interface.name();
        match self.set_program() {
            Err(error) => tracing::warn!("{name}: cannot keep a tunnel's fragments with their flows: {error}"),
            Ok(()) if self.fragmenting.len() > spread::MAX_FRAGMENTING => {
                tracing::warn!(
                    "{name}: so many tunnels come in fragments that each tunnel now uses one capture thread"
                );
            }
            Ok(()) => tracing::warn!(
                "{name}: the tunnel from {from} to {to} comes in fragments, so it now uses one capture thread; \
                 a higher MTU on its path lets it use all"
            ),
        }
    }
}

/// One thread's source.
struct Member<S> {
    source: S,
    group: Arc<Mutex<Group>>,
    is_formed: bool,
    /// The tunnel that this thread last told the group about.
    fragmenting: Option<u32>,
}

impl<S: Source> Source for Member<S> {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        let group = || self.group.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_formed = self.is_formed || group().form()?;
        let read = self.source.read(timeout)?;
        if let Read::Frames(frames) = read {
            for (hash, addresses) in frames.iter().filter_map(spread::fragmenting_tunnel) {
                if self.fragmenting.replace(hash) != Some(hash) {
                    group().keep_whole(hash, addresses);
                }
            }
        }
        Ok(read)
    }

    fn stats(&mut self) -> SourceStats {
        self.source.stats()
    }

    fn is_live(&self) -> bool {
        true
    }
}
