//! Opening a run's sources, with the kernel's shunt where it is wanted and possible.

use weir_io::{FileSource, LiveCapture, Progress, Source, Stop};

use crate::capture::{KernelShunt, TABLE_FLOWS};
use crate::config::{self, Config};
use crate::error::{Error, Result};

pub(super) struct Sources {
    /// One for each capture thread.
    pub(super) sources: Vec<Box<dyn Source>>,
    /// One for each capture thread, or none.
    pub(super) kernel_shunts: Vec<KernelShunt>,
    pub(super) progress: Option<Progress>,
}

pub(super) fn open_sources(config: &Config, stop: &Stop) -> Result<Sources> {
    let capture = &config.capture;
    let is_required = config.kernel_shunt == config::KernelShunt::On;
    if !config.is_live() {
        if is_required {
            tracing::warn!("shunt.kernel has no effect on capture files");
        }
        let files = FileSource::open(&capture.files, capture.bpf.as_deref(), stop)?;
        return Ok(Sources {
            progress: Some(files.progress()),
            sources: vec![Box::new(files)],
            kernel_shunts: Vec::new(),
        });
    }
    let mut live = LiveCapture::new(&capture.live);
    live.bpf = capture.bpf.as_deref();
    live.threads = capture.threads.unwrap_or(1);
    live.af_xdp = capture.af_xdp;
    live.shunted_flows = wants_kernel_shunt(config).then_some(TABLE_FLOWS);
    let open = live.open(&capture.interfaces, stop)?;
    let tables = match open.shunt_tables {
        Ok(tables) => tables,
        Err(error) if is_required => return Err(Error::Failed(format!("shunt.kernel is true, but weir {error}"))),
        Err(error) => {
            tracing::info!("{error}. Flows are shunted after capture instead, which costs more CPU");
            Vec::new()
        }
    };
    let shunt =
        |(thread, table)| KernelShunt::new(table, thread, live.threads, capture.live.longest_delay(), !is_required);
    let shunts = tables.into_iter().enumerate().map(shunt);
    Ok(Sources { sources: open.sources, kernel_shunts: shunts.collect(), progress: None })
}

/// The filter costs a little for each packet, so `auto` loads it only if something could offer it a flow.
pub(super) fn wants_kernel_shunt(config: &Config) -> bool {
    let shunts = |group: &config::Group| {
        let shunt = &group.stages.shunt;
        shunt.encrypted || shunt.after.is_some() || shunt.bpf.is_some()
    };
    let has_offers = config.has_bundled() || config.groups.iter().any(shunts);
    match config.kernel_shunt {
        config::KernelShunt::Auto => has_offers && config.captured_interfaces().next().is_some(),
        config::KernelShunt::On => true,
        config::KernelShunt::Off => false,
    }
}
