//! Choosing the parser for a file.

use weir_packet::Frame;

use super::pcap::Pcap;
use super::pcapng::Pcapng;
use super::record::{Magic, ParseError};
use crate::source::BATCH;

/// The parser for one file.
pub(super) enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
}

impl Format {
    pub(super) fn recognise(magic: Magic) -> Option<Self> {
        Pcap::recognise(magic).map(Self::Pcap).or_else(|| Pcapng::recognise(magic).map(Self::Pcapng))
    }

    /// Takes records from the front of `data` and adds their frames, until there is a full batch or it has to halt.
    pub(super) fn parse<'a>(&mut self, data: &mut &'a [u8], frames: &mut Vec<Frame<'a>>) -> Result<(), ParseError> {
        let mut rest = *data;
        let mut batch = || {
            match self {
                Self::Pcap(pcap) => {
                    pcap.file_header(&mut rest)?;
                    for _ in 0..BATCH {
                        frames.push(pcap.record(&mut rest)?);
                    }
                }
                Self::Pcapng(pcapng) => {
                    for _ in 0..BATCH {
                        frames.extend(pcapng.block(&mut rest)?);
                    }
                }
            }
            Ok(())
        };
        let result = batch();
        *data = rest;
        result
    }
}
