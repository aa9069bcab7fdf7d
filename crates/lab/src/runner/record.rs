//! Reading a sensor's EVE logs.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Error, Result, scratch};

/// One line of an EVE log.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub(crate) event_type: String,
    pub(crate) proto: String,
    src_ip: Option<IpAddr>,
    dest_ip: Option<IpAddr>,
    src_port: u16,
    dest_port: u16,
    pub(crate) vlan: Vec<u16>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Record {
    /// The object that is named after its type, such as `http`.
    pub(crate) fn body(&self) -> &Value {
        self.others.get(&self.event_type).unwrap_or(&Value::Null)
    }

    /// Its source and destination.
    pub(crate) fn hosts(&self) -> [IpAddr; 2] {
        [self.src_ip, self.dest_ip].map(|ip| ip.unwrap_or(Ipv6Addr::UNSPECIFIED.into()))
    }

    /// Its two ends, in the same order for both directions.
    pub(crate) fn conversation(&self) -> [SocketAddr; 2] {
        let has_ports = matches!(self.proto.as_str(), "TCP" | "UDP");
        let end = |ip, port| SocketAddr::new(ip, if has_ports { port } else { 0 });
        let [source, destination] = self.hosts();
        let (a, b) = (end(source, self.src_port), end(destination, self.dest_port));
        [a.min(b), a.max(b)]
    }
}

/// Passes every record in a sensor's log folder to `visit`.
pub(crate) fn read_logs(folder: &Path, mut visit: impl FnMut(&Record)) -> Result<()> {
    for path in scratch::list(folder, |name| name.ends_with(".json"))? {
        let cannot = Error::cannot("read", &path);
        for line in BufReader::new(File::open(&path).map_err(&cannot)?).split(b'\n') {
            // A running sensor may be half-way through its last line.
            if let Ok(record) = serde_json::from_str(&String::from_utf8_lossy(&line.map_err(&cannot)?)) {
                visit(&record);
            }
        }
    }
    Ok(())
}
