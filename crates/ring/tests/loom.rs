//! The lock-free protocol under loom, on a ring of one slot.

#[path = "../src/progress.rs"]
mod progress;

use loom::cell::UnsafeCell;
use loom::sync::{Arc, Notify, atomic};
use loom::thread;
use progress::Progress;

const RECORDS: u64 = 3;

#[derive(Default)]
struct Endpoint {
    progress: Progress,
    /// Stands for the socket: a wake-up is remembered until it is waited for.
    wake_up: Notify,
}

impl Endpoint {
    /// If a wake-up can be missed, loom reports a deadlock.
    fn wait_while_at(&self, other: &Self, seen: u64) {
        while other.progress.position() == seen {
            if self.progress.may_sleep(&other.progress, seen, 0) {
                self.wake_up.wait();
            }
        }
    }

    fn advance(&self, other: &Self, position: u64, answered: &mut u64) {
        self.progress.advance(position);
        if other.progress.needs_waking(position, answered) {
            other.wake_up.notify();
        }
    }
}

#[test]
fn no_wake_up_is_missed_and_no_slot_is_shared() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(|| {
        // loom reports any two accesses to the slot that the protocol does not order.
        let shared = Arc::new((Endpoint::default(), Endpoint::default(), UnsafeCell::new(())));
        let for_writer = shared.clone();
        let writing = thread::spawn(move || {
            let ((writer, reader, slot), mut answered) = (&*for_writer, 0);
            for position in 0..RECORDS {
                if position > 0 {
                    writer.wait_while_at(reader, position - 1);
                }
                slot.with_mut(|_| ());
                writer.advance(reader, position + 1, &mut answered);
            }
        });
        let ((writer, reader, slot), mut answered) = (&*shared, 0);
        // A sleep with a timer, which runs out at once, must not keep the writer from ending the next sleep.
        reader.progress.may_sleep(&writer.progress, 0, u64::MAX);
        for position in 0..RECORDS {
            reader.wait_while_at(writer, position);
            slot.with(|_| ());
            reader.advance(writer, position + 1, &mut answered);
        }
        writing.join().unwrap();
        assert_eq!(writer.progress.position(), RECORDS);
    });
}
