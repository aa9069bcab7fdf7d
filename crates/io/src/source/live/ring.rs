//! Frames from another process's shared-memory ring.

use std::io;
use std::time::Duration;

use weir_packet::{Frame, LinkType, Time};
use weir_ring::{Reader, Status};

use crate::error::Result;
use crate::error::ring_context;
use crate::source::{BATCH, Batch, Read, Selector, Source, SourceStats};

pub(super) struct RingSource {
    name: String,
    reader: Reader,
    batch: Batch,
    selector: Selector,
}

impl RingSource {
    pub(super) fn open(name: &str, bpf: Option<&str>) -> Result<Self> {
        let selector = Selector::new(bpf)?;
        let reader = ring_context(Reader::open(name), "read", name)?;
        Ok(Self { name: name.into(), reader, batch: Batch::default(), selector })
    }
}

impl Source for RingSource {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        let Self { name, reader, batch, selector } = self;
        let read = || -> io::Result<Read<'_>> {
            let mut status = reader.refresh()?;
            if status == Status::Empty {
                reader.wait(timeout);
                status = reader.refresh()?;
            }
            match status {
                Status::Empty => return Ok(Read::Idle),
                Status::Ended => return Ok(Read::End),
                Status::Ready => {}
            }
            let (reader, batch) = (reader, batch);
            let frames = batch.start();
            for record in reader.records().take(BATCH) {
                let weir_ring::Record { nanos, wire_len, data } = record?;
                frames.push(Frame { data, time: Time::from_nanos(nanos), wire_len, link: LinkType::ETHERNET });
            }
            Ok(selector.apply(frames))
        };
        ring_context(read(), "read", name)
    }

    fn stats(&mut self) -> SourceStats {
        // The writer's input may be a file, or an interface that offloads.
        let (dropped, bpf_filtered) = (self.reader.dropped(), self.selector.refused);
        SourceStats { dropped, bpf_filtered, offloaded_checksums: true, ..SourceStats::default() }
    }

    fn is_live(&self) -> bool {
        self.reader.is_live()
    }
}
