//! The handshake.

use weir_flow::tcp::after;
use weir_packet::TcpFlags;

use super::peer::{Header, MAX_SCALE, Peer};
use super::{Monitor, Outcome, Pickup, Raise, TcpState};

/// More than this are a flood.
const MAX_CHANGED_SYNS: u8 = 10;

impl Monitor {
    /// Answers whether the connection is followed from this segment on.
    pub(super) fn begin(&mut self, header: &Header, pickup: Pickup) -> bool {
        let (is_syn, is_ack) = (header.has(TcpFlags::SYN), header.has(TcpFlags::ACK));
        match (is_syn, is_ack) {
            _ if header.has(TcpFlags::RST) || header.has(TcpFlags::FIN) && header.length == 0 => return false,
            (true, false) if !header.has(TcpFlags::FIN) => {
                self.state = TcpState::SynSent;
                return true;
            }
            (true, true) if pickup.midstream || pickup.one_sided => self.state = TcpState::SynReceived,
            (false, true) if pickup.midstream => self.state = TcpState::Established,
            _ => return false,
        }
        self.is_midstream = true;
        self.is_one_sided = pickup.one_sided;
        let window = if is_syn { header.window } else { header.window << MAX_SCALE };
        self.peers = [Peer { scale: MAX_SCALE, window, ..Peer::default() }; 2];
        let own = &mut self.peers[header.end];
        own.start(header.sequence.wrapping_sub((!is_syn).into()));
        own.timestamp = header.timestamp;
        own.advance(header, false);
        let other = &mut self.peers[1 - header.end];
        other.start(header.acknowledges.wrapping_sub(1));
        other.timestamp = header.timestamp.map(|_| 0);
        // It has no window until a later segment opens one, so the next ACK of bytes that were not seen is invalid.
        if !self.is_one_sided {
            other.window_end = header.acknowledges;
        }
        true
    }

    fn take_syn(&mut self, header: &Header) {
        let own = &mut self.peers[header.end];
        own.start(header.sequence);
        own.timestamp = header.timestamp;
        own.offered_scale = header.scale;
        own.next = own.next.wrapping_add(header.length);
        let other = &mut self.peers[1 - header.end];
        other.window = header.window;
        other.window_end = other.acknowledged.wrapping_add(header.window);
        let scales = self.peers[1].offered_scale.zip(self.peers[0].offered_scale).unwrap_or_default();
        (self.peers[0].scale, self.peers[1].scale) = scales;
    }

    pub(super) fn syn_sent(&mut self, header: &Header, pickup: Pickup) -> Outcome {
        let (own, other) = (self.peers[header.end], self.peers[1 - header.end]);
        let acknowledges_syn = header.acknowledges == other.initial.wrapping_add(1);
        match (header.has(TcpFlags::SYN), header.has(TcpFlags::ACK), header.end) {
            // It answers something later than the SYN, so the rest of the handshake was missed.
            (false, _, 1) if header.echo.zip(other.timestamp).is_some_and(|(echo, syn)| echo != 0 && echo != syn) => {
                return Err("stream.pkt_invalid_timestamp");
            }
            _ if header.has(TcpFlags::FIN) => {}
            (true, false, end) => {
                let differs =
                    end == 0 && own.next != 0 && (own.initial, own.timestamp) != (header.sequence, header.timestamp);
                self.changed_syns = self.changed_syns.saturating_add(differs.into());
                let has_other_options =
                    (own.offered_scale, own.timestamp.is_some()) != (header.scale, header.timestamp.is_some());
                self.has_unusual_syn |= header.length > 0 || own.next != 0 && has_other_options;
                self.is_simultaneous |= end == 1;
                self.take_syn(header);
                if differs && self.changed_syns > MAX_CHANGED_SYNS {
                    return Err("stream.3whs_syn_flood");
                }
            }
            (true, true, 0) if !self.is_simultaneous => return Err("stream.3whs_synack_in_wrong_direction"),
            (true, true, 0) if !acknowledges_syn => return Err("stream.4whs_synack_with_wrong_ack"),
            (true, true, 0) if header.sequence != own.initial => return Err("stream.4whs_synack_with_wrong_syn"),
            (true, true, _) if !acknowledges_syn && header.acknowledges != other.next => {
                return Err("stream.3whs_synack_with_wrong_ack");
            }
            (true, true, end) => {
                self.state = TcpState::SynReceived;
                self.peers[1 - end].next = header.acknowledges;
                self.peers[1 - end].acknowledged = header.acknowledges;
                self.take_syn(header);
                if header.acknowledges != other.next {
                    return Err("stream.3whs_synack_tfo_data_ignored");
                }
            }
            (false, true, _) if pickup.one_sided => {
                if header.sequence != own.next {
                    return Err("stream.3whs_async_wrong_seq");
                }
                self.state = TcpState::Established;
                self.is_one_sided = true;
                self.peers[1 - header.end].start(header.acknowledges.wrapping_sub(1));
                self.accept(header);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn syn_received(&mut self, header: &Header, raise: Raise) -> Outcome {
        let (own, other) = (self.peers[header.end], self.peers[1 - header.end]);
        let is_next = header.sequence == own.next;
        let lacks_ack = self.is_midstream || after(header.acknowledges, other.acknowledged);
        match (header.has(TcpFlags::SYN), header.has(TcpFlags::ACK), header.end) {
            _ if header.has(TcpFlags::FIN) => return self.first_fin(header, raise),
            (true, true, 0) => return Err("stream.3whs_synack_toserver_on_syn_recv"),
            (true, true, _) if header.acknowledges != other.acknowledged => {
                return Err("stream.3whs_synack_resend_with_different_ack");
            }
            (true, true, _) if header.sequence != own.initial => {
                self.take_syn(header);
                return Ok(());
            }
            (true, false, 1) => return Err("stream.3whs_syn_toclient_on_syn_recv"),
            (true, false, _) if header.sequence != own.initial => {
                return Err("stream.3whs_syn_resend_diff_seq_on_syn_recv");
            }
            (true, ..) | (_, false, _) => return Ok(()),
            (.., 1) if self.is_simultaneous && !is_next => return Err("stream.4whs_wrong_seq"),
            // The client's ACK was missed. Suricata holds the server's number against the client's stream here, and so
            // faults one such connection in two.
            (.., 1) if !self.is_simultaneous && !self.is_one_sided && lacks_ack => {
                if after(other.next, header.sequence) {
                    return Err("stream.3whs_wrong_seq_wrong_ack");
                }
            }
            (.., 1) if self.is_simultaneous || self.is_midstream => {
                self.check_ack(header, "stream.4whs_invalid_ack", raise)?
            }
            // With data in its SYN, the client may be answered before its ACK (RFC 7413, section 4.2.2).
            (.., 1)
                if !after(own.next, header.sequence)
                    && header.acknowledges == other.acknowledged
                    && other.acknowledged != other.initial.wrapping_add(1) => {}
            (.., 1) if header.length > 0 && is_next && header.acknowledges == other.acknowledged => {
                return Err("stream.3whs_ack_data_inject");
            }
            (.., 1) => return Err("stream.3whs_ack_in_wrong_dir"),
            _ if is_next && (header.acknowledges == other.next || self.is_midstream) => {}
            _ if is_next => return Err("stream.3whs_right_seq_wrong_ack_evasion"),
            // The segments before it were lost.
            _ if after(header.sequence, own.next)
                && !after(header.sequence, own.window_end)
                && header.acknowledges == other.next => {}
            _ => return Err("stream.3whs_wrong_seq_wrong_ack"),
        }
        self.state = TcpState::Established;
        self.accept(header);
        self.peers[header.end].open_window();
        Ok(())
    }

    /// A SYN in an established connection.
    pub(super) fn late_syn(&self, header: &Header) -> Outcome {
        let is_same = header.sequence == self.peers[header.end].initial;
        Err(match (header.has(TcpFlags::ACK), header.end) {
            (true, 0) => "stream.est_synack_toserver",
            (true, _) if header.acknowledges != self.peers[0].acknowledged => {
                "stream.est_synack_resend_with_different_ack"
            }
            (true, _) if !is_same => "stream.est_synack_resend_with_diff_seq",
            (true, _) if self.peers[1].next != header.sequence.wrapping_add(1) => "stream.est_synack_resend",
            (true, _) => return Ok(()),
            (false, 1) => "stream.est_syn_toclient",
            // Suricata looks at the acknowledgment field here, so nearly every late copy of a SYN gets this name.
            (false, _) if header.acknowledges != self.peers[0].initial => "stream.est_syn_resend_diff_seq",
            (false, _) => "stream.est_syn_resend",
        })
    }
}
