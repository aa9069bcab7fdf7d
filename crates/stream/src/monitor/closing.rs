//! The end of a connection.

use weir_flow::tcp::after;
use weir_packet::TcpFlags;

use super::peer::Header;
use super::{Monitor, Outcome, Pickup, Raise, TcpState};

impl Monitor {
    pub(super) fn reset(&mut self, header: &Header, raise: Raise) -> Outcome {
        let own = self.peers[header.end];
        if self.state > TcpState::SynSent {
            if !self.is_timely(header) {
                return Err("stream.pkt_invalid_timestamp");
            }
            self.check_ack(header, "stream.rst_invalid_ack", raise)?;
        } else if header.has(TcpFlags::ACK)
            && header.acknowledges != 0
            // Nothing of the server's has been seen that the client could acknowledge.
            && (header.end == 0
                || header.acknowledges.wrapping_sub(self.peers[0].initial)
                    > 1 + self.peers[0].next.wrapping_sub(self.peers[0].acknowledged))
        {
            raise("stream.pkt_invalid_ack");
            return Err("stream.rst_invalid_ack");
        }
        // A reset that the receiver might not believe must not end the watch.
        let is_refusal = self.state == TcpState::SynSent
            && header.end == 1
            && header.acknowledges == self.peers[0].initial.wrapping_add(1);
        if header.sequence == own.next || is_refusal || self.is_one_sided && !after(own.next, header.sequence) {
            self.peers[header.end].acknowledged = header.sequence;
            self.accept(header);
            self.reset = Some((header.end as u8, self.state));
            self.state = TcpState::Closed;
        }
        Ok(())
    }

    /// An end that goes on after its own reset may not have sent that.
    pub(super) fn closed(&mut self, header: &Header, pickup: Pickup, raise: Raise) -> Outcome {
        let is_from_resetter = |&(end, _): &(u8, TcpState)| usize::from(end) == header.end;
        let Some((_, before)) = self.reset.filter(is_from_resetter).filter(|_| !header.has(TcpFlags::RST)) else {
            return Ok(());
        };
        let is_overtaken = self.is_overtaken(header);
        if !is_overtaken && !self.is_timely(header) {
            return Err("stream.pkt_invalid_timestamp");
        }
        raise("stream.suspected_rst_inject");
        self.reset = None;
        if is_overtaken {
            return Ok(());
        }
        self.state = before;
        self.dispatch(header, pickup, raise)
    }

    /// Whether a FIN lies between what its sender has sent, less `slack`, and the end of the window.
    fn is_fin_in_place(&self, header: &Header, slack: u32) -> bool {
        let own = &self.peers[header.end];
        !after(own.next.wrapping_sub(slack), header.data_end())
            && !after(header.sequence, own.acknowledged.wrapping_add(own.window))
    }

    pub(super) fn first_fin(&mut self, header: &Header, raise: Raise) -> Outcome {
        self.check_ack(header, "stream.fin_invalid_ack", raise)?;
        if !self.is_fin_in_place(header, 1) || after(self.peers[header.end].acknowledged, header.data_end()) {
            return Err("stream.fin_out_of_window");
        }
        if header.has(TcpFlags::SYN) {
            return Err("stream.fin_syn");
        }
        self.state = if header.end == 0 { TcpState::CloseWait } else { TcpState::FinWait1 };
        self.peers[header.end].next = header.data_end();
        self.accept(header);
        Ok(())
    }

    /// A segment after the first FIN.
    pub(super) fn closing(&mut self, header: &Header, raise: Raise) -> Outcome {
        use TcpState::*;
        let (own, other) = (self.peers[header.end], self.peers[1 - header.end]);
        let (is_fin, is_client) = (header.has(TcpFlags::FIN), header.end == 0);
        if header.has(TcpFlags::SYN) && !is_fin {
            return Err("stream.shutdown_syn_resend");
        }
        if !is_fin && !header.has(TcpFlags::ACK)
            || is_fin && self.state > CloseWait
            || self.state == LastAck && !is_client
        {
            return Ok(());
        }
        let is_repeated =
            header.length > 0 && (after(own.acknowledged, header.sequence) || !after(header.data_end(), own.next));
        if is_repeated {
            raise("stream.pkt_retransmission");
        }
        let ahead = header.sequence.wrapping_sub(own.next) as i32;
        let is_near = !after(header.sequence, own.acknowledged.wrapping_add(own.window));
        // Whether the segment is where it should be, the event if it is not, and the state that it leads to.
        let (is_in_place, misplaced, next) = match (self.state, is_fin) {
            (FinWait1 | FinWait2, true) if ahead == -1 && header.acknowledges == other.acknowledged => {
                (true, "", self.state)
            }
            (FinWait1, true) => (
                self.is_fin_in_place(header, 1),
                "stream.fin1_fin_wrong_seq",
                if header.has(TcpFlags::ACK) { TimeWait } else { Closing },
            ),
            (FinWait1, false) => (
                self.is_in_window(header),
                "stream.fin1_ack_wrong_seq",
                if ahead == -(header.end as i32) && !after(other.next, header.acknowledges) {
                    FinWait2
                } else {
                    FinWait1
                },
            ),
            (FinWait2, true) => (self.is_fin_in_place(header, 0), "stream.fin2_fin_wrong_seq", TimeWait),
            (FinWait2, false) => (self.is_in_window(header), "stream.fin2_ack_wrong_seq", FinWait2),
            (CloseWait, true) => (
                self.is_fin_in_place(header, 0),
                "stream.closewait_fin_out_of_window",
                if is_client { CloseWait } else { LastAck },
            ),
            (CloseWait, false) if is_repeated && !after(header.data_end(), own.acknowledged) => {
                return Err("stream.closewait_pkt_before_last_ack");
            }
            (CloseWait, false) => (is_near, "stream.closewait_ack_out_of_window", CloseWait),
            (Closing, _) => (ahead == 0, "stream.closing_ack_wrong_seq", TimeWait),
            (LastAck, _) => (ahead <= 1, "stream.lastack_ack_wrong_seq", if ahead < 0 { LastAck } else { Closed }),
            _ => (matches!(ahead, -1..=1), "stream.timewait_ack_wrong_seq", if ahead < 0 { TimeWait } else { Closed }),
        };
        if !is_in_place && !is_repeated {
            return Err(misplaced);
        }
        let unexpected = match self.state {
            FinWait1 => "stream.fin1_invalid_ack",
            FinWait2 => "stream.fin2_invalid_ack",
            CloseWait => "stream.closewait_invalid_ack",
            Closing => "stream.closing_invalid_ack",
            LastAck => "stream.lastack_invalid_ack",
            _ => "stream.timewait_invalid_ack",
        };
        self.check_ack(header, unexpected, raise)?;
        if !is_repeated {
            self.state = next;
        }
        self.accept(header);
        // While a connection closes, its ends' numbers do not leap over a hole.
        if ahead > 0 {
            self.peers[header.end].next = own.next;
        }
        Ok(())
    }
}
