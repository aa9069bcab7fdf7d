//! The listening sockets, from the kernel's tables in `/proc`.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use crate::error::{Error, Result};

/// The `st` column of a TCP socket that listens, and of a UDP socket that is not connected.
const LISTEN: &str = "0A";
const UNCONNECTED: &str = "07";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Tcp,
    Udp,
}

/// Those of the calling thread's network namespace, over IPv4 and IPv6.
pub(super) fn listeners(protocol: Protocol) -> Result<Vec<SocketAddr>> {
    let mut found = Vec::new();
    for version in ["", "6"] {
        let path = format!("/proc/thread-self/net/{}{version}", if protocol == Protocol::Tcp { "tcp" } else { "udp" });
        match File::open(&path).and_then(|table| parse(BufReader::new(table), protocol)) {
            Ok(more) => found.extend(more),
            // A kernel may lack IPv6.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !version.is_empty() => {}
            Err(error) => return Err(Error::Failed(format!("cannot read {path}: {error}"))),
        }
    }
    Ok(found)
}

fn parse(table: impl BufRead, protocol: Protocol) -> io::Result<Vec<SocketAddr>> {
    let mut found = Vec::new();
    for line in table.lines().skip(1) {
        let line = line?;
        let mut columns = line.split_whitespace();
        match (protocol, columns.nth(1), columns.nth(1)) {
            (Protocol::Tcp, Some(local), Some(LISTEN)) | (Protocol::Udp, Some(local), Some(UNCONNECTED)) => {
                found.extend(socket_address(local));
            }
            // Listeners come first, and a busy server's connections after them are a long read.
            (Protocol::Tcp, ..) => break,
            (Protocol::Udp, ..) => {}
        }
    }
    Ok(found)
}

/// Reads `0100007F:0050`. The address is printed as 32-bit words, each in the machine's byte order.
fn socket_address(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let word = |at: usize| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some(SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream, UdpSocket};

    use super::*;

    #[test]
    fn listeners_are_found_and_clients_are_not() {
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (tcp_client, udp_client) =
            (TcpStream::connect(tcp.local_addr().unwrap()).unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        udp_client.connect(udp.local_addr().unwrap()).unwrap();
        let has = |protocol, address: io::Result<SocketAddr>| listeners(protocol).unwrap().contains(&address.unwrap());
        assert!(has(Protocol::Tcp, tcp.local_addr()) && has(Protocol::Udp, udp.local_addr()));
        assert!(!has(Protocol::Tcp, tcp_client.local_addr()) && !has(Protocol::Udp, udp_client.local_addr()));
    }
}
