//! The capture threads, which read the sources and run each group's splitter.

mod backlog;
mod handle;
mod kernel_shunt;
mod pipeline;
mod screen;
mod selector;
mod shunt_duty;
mod thread;

pub(crate) use self::backlog::Backlog;
pub(crate) use self::handle::{Captures, Reports};
pub(crate) use self::kernel_shunt::{KernelShunt, TABLE_FLOWS};
pub(crate) use self::pipeline::{GroupCounters, GroupId, Routes, Setup};
pub(crate) use self::screen::Triage;
pub(crate) use self::thread::{Command, Input, LARGEST_FLOWS};
