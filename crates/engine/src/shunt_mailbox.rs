//! Carries the kernel shunt's requests and reports between a bundled sensor and the capture threads.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weir_packet::kernel_shunt::{FlowTuple, Report, Request};
use weir_sensor::{Detector, Tracker};

use crate::threads::lock;

#[derive(Default)]
pub(crate) struct ShuntMailbox {
    /// Whether a capture thread has come for requests, which only one with a table in the kernel does.
    is_open: AtomicBool,
    requests: Mutex<Vec<Request>>,
    reports: Mutex<Vec<Report>>,
}

impl ShuntMailbox {
    /// For a capture thread: takes the requests about the flows that it captures.
    pub(crate) fn take_requests(&self, is_ours: impl Fn(&FlowTuple) -> bool) -> Vec<Request> {
        self.is_open.store(true, Relaxed);
        lock(&self.requests).extract_if(.., |request| flow_of(request).is_none_or(&is_ours)).collect()
    }

    /// For a capture thread, before it sends the sensor any later packet of the flow.
    pub(crate) fn report(&self, report: Report) {
        lock(&self.reports).push(report);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// For the sensor, after it has taken a burst from its queue and before it handles that.
    pub(crate) fn deliver_reports(&self, tracker: &mut Tracker, detector: &Detector) {
        tracker.enable_kernel_shunt(detector);
        let reports = std::mem::take(&mut *lock(&self.reports));
        for report in &reports {
            tracker.handle_kernel_report(report);
        }
    }

    /// For the sensor, after it has handled a burst or a timeout.
    pub(crate) fn collect_requests(&self, tracker: &mut Tracker) {
        lock(&self.requests).extend(std::iter::from_fn(|| tracker.poll_kernel_request()));
    }
}

fn flow_of(request: &Request) -> Option<&FlowTuple> {
    match request {
        Request::Offer(offer) => Some(&offer.flow),
        Request::Withdraw(flow) => Some(flow),
        _ => None,
    }
}
