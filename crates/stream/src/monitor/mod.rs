//! A TCP connection's state as its two ends must see it, and the segments that do not fit it.
//!
//! Reassembly does not wait for its opinion. It is there for `stream-event`, for logs, and to tell which connections
//! were seen from their start. States and events have the names that Suricata gives them.

mod closing;
mod opening;
mod peer;

use weir_flow::tcp::after;
use weir_packet::{Tcp, TcpFlags};

use self::peer::{Header, Peer};
use crate::HostOs;

type Raise<'r> = &'r mut dyn FnMut(&'static str);
/// An error is the event for which a segment is not believed.
type Outcome = Result<(), &'static str>;

/// A state of RFC 9293. `CloseWait` follows the client's FIN, and `FinWait1` the server's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum TcpState {
    #[default]
    None,
    SynSent,
    SynReceived,
    Established,
    FinWait1,
    FinWait2,
    CloseWait,
    Closing,
    TimeWait,
    LastAck,
    Closed,
}

impl TcpState {
    /// Its name in logs.
    pub fn name(self) -> &'static str {
        [
            "none",
            "syn_sent",
            "syn_recv",
            "established",
            "fin_wait1",
            "fin_wait2",
            "close_wait",
            "closing",
            "time_wait",
            "last_ack",
            "closed",
        ][self as usize]
    }
}

/// Which connections are followed besides those whose whole handshake is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pickup {
    /// Those that began earlier.
    pub midstream: bool,
    /// Those of which one direction is seen.
    pub one_sided: bool,
}

/// What a segment is to its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Admission {
    /// It fits.
    Accepted,
    /// It does not, and has raised an event.
    Rejected,
    /// The connection is not followed.
    Unfollowed,
}

/// Follows one connection. Arrays of two have the client first.
#[derive(Clone, Default)]
pub struct Monitor {
    state: TcpState,
    peers: [Peer; 2],
    /// Whether its windows are unknown, because its handshake or one of its directions was not seen.
    is_midstream: bool,
    is_one_sided: bool,
    /// Whether both ends have sent a SYN.
    is_simultaneous: bool,
    /// How many SYNs have differed from the one before.
    changed_syns: u8,
    has_unusual_syn: bool,
    /// Who has reset it, and in which state.
    reset: Option<(u8, TcpState)>,
}

impl Monitor {
    /// Its state.
    #[inline]
    pub fn state(&self) -> TcpState {
        self.state
    }

    /// Every flag that each end has set since it has been followed.
    pub fn flags(&self) -> [u8; 2] {
        self.peers.map(|peer| peer.flags)
    }

    /// For each end, whether it has sent data far beyond the rest.
    pub fn has_leapt(&self) -> [bool; 2] {
        self.peers.map(|peer| peer.has_leapt)
    }

    /// Whether a SYN has had data, or other options than the one before it. Sensors differ on the windows and numbers after that.
    #[inline]
    pub fn has_unusual_syn(&self) -> bool {
        self.has_unusual_syn
    }

    /// The sequence number that follows all that an end has sent.
    #[inline]
    pub fn sent(&self, end: usize) -> u32 {
        self.peers[end].next
    }

    /// Whether an end's bytes up to this sequence number are acknowledged, or never will be.
    #[inline]
    pub fn is_acknowledged(&self, end: usize, sequence: u32) -> bool {
        self.is_one_sided || self.state == TcpState::Closed || !after(sequence, self.peers[end].acknowledged)
    }

    /// Notes that client and server were the wrong way round.
    pub fn reverse(&mut self) {
        self.peers.swap(0, 1);
    }

    /// Takes a segment with `length` bytes of data from the client (0) or the server (1).
    #[inline]
    pub fn handle_segment(
        &mut self,
        end: usize,
        tcp: &Tcp<'_>,
        length: u32,
        pickup: Pickup,
        receiver: impl FnOnce() -> HostOs,
        raise: Raise,
    ) -> Admission {
        let mut header = Header::new(end, tcp, length, &self.peers[1 - end]);
        // These systems take a timestamp of zero for none.
        header.timestamp.take_if(|time| {
            *time == 0
                && !tcp.flags().intersects(TcpFlags::SYN | TcpFlags::RST)
                && matches!(receiver(), HostOs::Windows | HostOs::OldLinux | HostOs::Solaris)
        });
        let is_first = self.state == TcpState::None;
        if is_first && !self.begin(&header, pickup) {
            return Admission::Unfollowed;
        }
        self.peers[end].flags |= header.flags.0;
        // The segment at which it is picked up is believed, and opens no window.
        if is_first && self.state == TcpState::Established && !header.has(TcpFlags::FIN) && !self.is_one_sided {
            return Admission::Accepted;
        }
        // The other direction has turned up after all.
        self.is_one_sided &= self.peers[1 - end].flags == 0;
        match self.dispatch(&header, pickup, raise) {
            Ok(()) => Admission::Accepted,
            Err(event) => {
                raise(event);
                Admission::Rejected
            }
        }
    }

    #[inline]
    fn dispatch(&mut self, header: &Header, pickup: Pickup, raise: Raise) -> Outcome {
        let own = &self.peers[header.end];
        let is_bare = !header.has(TcpFlags::SYN) && !header.has(TcpFlags::FIN) && !header.has(TcpFlags::RST);
        let is_keep_alive = is_bare && header.length <= 1 && header.sequence == own.next.wrapping_sub(1);
        if header.length > 0
            && !after(header.data_end(), own.acknowledged)
            && self.state >= TcpState::Established
            && !is_keep_alive
        {
            raise("stream.pkt_spurious_retransmission");
        }
        match self.state {
            TcpState::Closed => self.closed(header, pickup, raise),
            _ if header.has(TcpFlags::RST) => self.reset(header, raise),
            TcpState::None | TcpState::SynSent => self.syn_sent(header, pickup),
            _ if is_keep_alive && header.acknowledges == self.peers[1 - header.end].acknowledged => Ok(()),
            TcpState::SynReceived => self.syn_received(header, raise),
            TcpState::Established if is_keep_alive && header.length == 0 => {
                if header.has(TcpFlags::ACK) && !after(header.acknowledges, self.peers[1 - header.end].next) {
                    self.peers[1 - header.end].acknowledge(header);
                }
                Ok(())
            }
            _ if self.is_overtaken(header) => Ok(()),
            _ if self.is_bad_window_update(header) => Err("stream.pkt_bad_window_update"),
            TcpState::Established if header.has(TcpFlags::SYN) && !header.has(TcpFlags::FIN) => self.late_syn(header),
            _ => match (self.is_timely(header), self.state) {
                (false, _) => Err("stream.pkt_invalid_timestamp"),
                (_, TcpState::Established) if header.has(TcpFlags::FIN) => self.first_fin(header, raise),
                (_, TcpState::Established) => self.established(header, is_keep_alive, raise),
                _ => self.closing(header, raise),
            },
        }
    }

    /// Whether a segment's timestamp is at most a tick older than its sender's last (RFC 7323, section 5.3).
    #[inline]
    fn is_timely(&self, header: &Header) -> bool {
        let uses_timestamps = self.peers.iter().all(|peer| peer.timestamp.is_some());
        let own = &self.peers[header.end];
        let (true, Some(now), Some(last)) = (uses_timestamps, header.timestamp, own.timestamp) else { return true };
        last == 0 || now != 0 && !after(last, now.wrapping_add(1))
    }

    /// Whether a segment is an outdated ACK that is otherwise in its place. Once a FIN is about, that may be one off.
    #[inline]
    fn is_overtaken(&self, header: &Header) -> bool {
        let ahead = header.sequence.wrapping_sub(self.peers[header.end].next).cast_signed();
        header.is_outdated && (ahead == 0 || self.state > TcpState::Established && ahead >= -1)
    }

    /// Whether a segment shrinks the window and lies ahead in both directions, as one that is meant to blind a sensor does.
    #[inline]
    fn is_bad_window_update(&self, header: &Header) -> bool {
        let (own, other) = (&self.peers[header.end], &self.peers[1 - header.end]);
        let shrinkage = other.window.saturating_sub(header.window << other.scale);
        after(header.sequence, own.next)
            && after(header.acknowledges, other.next)
            && !header.has(TcpFlags::SYN)
            && !header.has(TcpFlags::FIN)
            && shrinkage > header.length
            && shrinkage > header.acknowledges.wrapping_sub(other.acknowledged)
    }

    /// Fails with `event` if a segment acknowledges what cannot have been sent, or what is long past.
    #[inline]
    fn check_ack(&self, header: &Header, event: &'static str, raise: Raise) -> Outcome {
        let (other, ack) = (&self.peers[1 - header.end], header.acknowledges);
        let is_valid = match () {
            _ if !header.has(TcpFlags::ACK) || self.is_one_sided || ack == other.acknowledged => true,
            _ if after(ack, other.acknowledged) => !after(ack, other.window_end),
            _ => other.window == 0 || !after(other.acknowledged.wrapping_sub(other.window), ack),
        };
        if is_valid {
            return Ok(());
        }
        raise("stream.pkt_invalid_ack");
        Err(event)
    }

    /// Believes a segment.
    #[inline]
    fn accept(&mut self, header: &Header) {
        // The FIN of a client that closes first takes up its number only once it is acknowledged.
        let counts_fin = (self.state, header.end) != (TcpState::CloseWait, 0);
        self.peers[header.end].advance(header, counts_fin);
        if self.is_one_sided {
            self.peers[header.end].acknowledged = self.peers[header.end].next;
        }
        if header.has(TcpFlags::ACK) {
            self.peers[1 - header.end].acknowledge(header);
            if self.state > TcpState::Established {
                self.peers[1 - header.end].catch_up();
            }
        }
    }

    #[inline]
    fn is_in_window(&self, header: &Header) -> bool {
        let own = &self.peers[header.end];
        self.is_midstream
            || self.is_one_sided
            || !after(header.data_end(), own.window_end)
            || header.length == 1 && own.window == 0
    }

    #[inline]
    fn established(&mut self, header: &Header, is_keep_alive: bool, raise: Raise) -> Outcome {
        if !header.has(TcpFlags::ACK) {
            return Ok(());
        }
        self.check_ack(header, "stream.est_invalid_ack", raise)?;
        let own = &self.peers[header.end];
        if !is_keep_alive && after(own.acknowledged, header.data_end()) && !after(header.data_end(), own.next) {
            raise("stream.est_pkt_before_last_ack");
            return Ok(());
        }
        if !self.is_in_window(header) {
            self.peers[header.end].advance(header, false);
            return Err("stream.est_packet_out_of_window");
        }
        self.accept(header);
        self.peers[header.end].open_window();
        Ok(())
    }
}
