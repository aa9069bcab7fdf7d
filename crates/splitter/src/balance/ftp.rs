//! Sending FTP data to the sensor that has its control channel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use hashbrown::HashMap;
use weir_packet::{Address, FlowKey, Time, protocol};

use crate::flow::Slot;

/// Stops a flood of announcements. Past it, the oldest is forgotten.
const MAX_ANNOUNCEMENTS: usize = 1 << 16;
/// How long after an announcement its data channel may open.
const LIFETIME: Duration = Duration::from_secs(300);
pub(super) const CONTROL_PORT: u16 = 21;
const DATA_PORT: u16 = 20;
const USER_PORTS: u16 = 1024;

/// Two hosts, and the port that one of them announced. Without a port it stands for any data channel between them.
type Channel = ([Address; 2], Option<u16>);

#[derive(Default)]
struct Announcements {
    sensors: HashMap<Channel, (Slot, Time), ahash::RandomState>,
    /// Each channel once, the oldest first.
    order: VecDeque<Channel>,
}

/// Which sensors have the control channels between which hosts.
#[derive(Default)]
pub(super) struct FtpSessions {
    /// Spares a link without FTP the lock.
    is_used: AtomicBool,
    announcements: RwLock<Announcements>,
}

impl FtpSessions {
    /// Notes that the sensor in `slot` has a `control` channel, which may have announced a `port`.
    ///
    /// The hosts are remembered even without one, since another thread may see the data before this one has read the
    /// announcement.
    pub(super) fn learn(&self, control: &FlowKey, port: Option<u16>, slot: Slot, now: Time) {
        let mut announcements = self.announcements.write().unwrap_or_else(PoisonError::into_inner);
        let Announcements { sensors, order } = &mut *announcements;
        for channel in [(control.addresses, None), (control.addresses, port)] {
            if sensors.insert(channel, (slot, now)).is_none() {
                order.push_back(channel);
            }
        }
        let is_stale = |entry: Option<&(Slot, Time)>| entry.is_none_or(|&(_, time)| now - time > LIFETIME);
        while let Some(oldest) = order.front()
            && (order.len() > MAX_ANNOUNCEMENTS || is_stale(sensors.get(oldest)))
        {
            sensors.remove(oldest);
            order.pop_front();
        }
        self.is_used.store(true, Ordering::Relaxed);
    }

    /// The sensor of the session that a new flow may belong to.
    pub(super) fn sensor_of(&self, flow: &FlowKey, now: Time) -> Option<Slot> {
        if flow.protocol != protocol::TCP || !self.is_used.load(Ordering::Relaxed) {
            return None;
        }
        let announcements = self.announcements.read().unwrap_or_else(PoisonError::into_inner);
        let find = |port| announcements.sensors.get(&(flow.addresses, port)).filter(|entry| now - entry.1 <= LIFETIME);
        let session = find(None)?;
        let announced = flow.ports.iter().filter_map(|&port| find(Some(port))).max_by_key(|entry| entry.1);
        let could_be_ftp = matches!(flow.ports[0].min(flow.ports[1]), DATA_PORT | CONTROL_PORT | USER_PORTS..);
        announced.or(could_be_ftp.then_some(session)).map(|entry| entry.0)
    }
}
