//! A whole TCP connection.

use super::{Path, Segment};
use crate::TcpFlags;

const CLIENT: usize = 0;
const SERVER: usize = 1;

/// Records the frames of a TCP connection, keeping sequence numbers and IP identifications right.
#[derive(Clone, Debug)]
pub struct Conversation {
    paths: [Path; 2],
    next: [u32; 2],
    mss: usize,
    frames: Vec<Vec<u8>>,
}

impl Conversation {
    /// From text such as `10.128.0.1:40000` or `[2001:2::1]:80`.
    pub fn new(client: &str, server: &str) -> Conversation {
        Conversation::over(Path::new(client, server))
    }

    /// Over the `path` from client to server.
    pub fn over(path: Path) -> Conversation {
        Conversation { paths: [path, path.reversed()], next: [1000, 5000], mss: 1400, frames: Vec::new() }
    }

    /// Sets the next sequence numbers, which are the initial ones before [`open`](Self::open).
    pub fn sequence(&mut self, client: u32, server: u32) -> &mut Self {
        self.next = [client, server];
        self
    }

    /// Sets the most payload in one segment, at first 1,400 bytes.
    pub fn mss(&mut self, mss: usize) -> &mut Self {
        self.mss = mss;
        self
    }

    /// The three-way handshake.
    pub fn open(&mut self) -> &mut Self {
        self.client(TcpFlags::SYN, &[]).server(TcpFlags::SYN | TcpFlags::ACK, &[]).client(TcpFlags::ACK, &[])
    }

    /// Data from the client. The server acknowledges every second segment and the last.
    pub fn request(&mut self, data: &[u8]) -> &mut Self {
        self.transfer(CLIENT, data)
    }

    /// Data from the server. The client acknowledges every second segment and the last.
    pub fn response(&mut self, data: &[u8]) -> &mut Self {
        self.transfer(SERVER, data)
    }

    /// An orderly close, which the client begins.
    pub fn close(&mut self) -> &mut Self {
        let fin = TcpFlags::FIN | TcpFlags::ACK;
        self.client(fin, &[]).server(fin, &[]).client(TcpFlags::ACK, &[])
    }

    /// A single segment from the client.
    pub fn client(&mut self, flags: TcpFlags, payload: &[u8]) -> &mut Self {
        self.segment(CLIENT, flags, payload)
    }

    /// A single segment from the server.
    pub fn server(&mut self, flags: TcpFlags, payload: &[u8]) -> &mut Self {
        self.segment(SERVER, flags, payload)
    }

    /// The frames recorded since the last call.
    pub fn take(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.frames)
    }

    fn transfer(&mut self, from: usize, data: &[u8]) -> &mut Self {
        for pair in data.chunks(self.mss * 2) {
            for payload in pair.chunks(self.mss) {
                self.segment(from, TcpFlags::PSH | TcpFlags::ACK, payload);
            }
            self.segment(1 - from, TcpFlags::ACK, &[]);
        }
        self
    }

    fn segment(&mut self, from: usize, flags: TcpFlags, payload: &[u8]) -> &mut Self {
        let ack = if flags.contains(TcpFlags::ACK) { self.next[1 - from] } else { 0 };
        let path = &mut self.paths[from];
        path.id = path.id.wrapping_add(1);
        self.frames.push(path.tcp(Segment::new(flags, self.next[from], ack), payload));
        let len = payload.len() as u32 + u32::from(flags.intersects(TcpFlags::SYN | TcpFlags::FIN));
        self.next[from] = self.next[from].wrapping_add(len);
        self
    }
}
