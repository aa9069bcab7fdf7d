//! The country of an address, from a MaxMind database.

use std::fmt;
use std::net::IpAddr;

use maxminddb::{PathElement, Reader};

/// The database that `geoip` rules ask.
pub struct Countries(Reader<Vec<u8>>);

impl Countries {
    pub(crate) fn new(database: Vec<u8>) -> Result<Countries, maxminddb::MaxMindDbError> {
        Reader::from_source(database).map(Countries)
    }

    /// The two-letter code of the country of `address`.
    pub fn code(&self, address: IpAddr) -> Option<&str> {
        self.0.lookup(address).ok()?.decode_path(&[PathElement::Key("country"), PathElement::Key("iso_code")]).ok()?
    }
}

impl PartialEq for Countries {
    fn eq(&self, other: &Self) -> bool {
        self.0.metadata() == other.0.metadata()
    }
}

impl Eq for Countries {}

impl fmt::Debug for Countries {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Countries")
    }
}
