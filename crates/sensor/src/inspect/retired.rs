//! Logging and storing what a transaction leaves when it is done.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};
use weir_eve::{Anomaly, Event, FileInfo, Members, Scene};
use weir_protocols::{File, Transaction};
use weir_rules::Direction;

use super::context::Context;
use crate::flow::FlowState;

/// Whether anything is to be done with a transaction.
#[inline]
pub(super) fn is_wanted(cx: &Context<'_>, flow: &FlowState, transaction: &Transaction) -> bool {
    is_logged(cx, transaction)
        || !transaction.files().is_empty()
        || flow.variables.is_some()
        || cx.needs.anomalies && transaction.events().next().is_some()
}

#[inline]
fn is_logged(cx: &Context<'_>, transaction: &Transaction) -> bool {
    let logs = &cx.needs.interest.logs;
    !logs.is_empty() && transaction.log().is_some_and(|log| logs.contains(&log.event_type))
}

pub(super) fn log(cx: &mut Context<'_>, flow: &FlowState, transaction: &Transaction) {
    let summary = flow.summary();
    for (direction, event) in transaction.events().filter(|_| cx.needs.anomalies) {
        let Ok(event) = str::from_utf8(event) else { continue };
        let mut anomaly = Anomaly::new(event, cx.now, Some(flow.tuple(cx.direction.unwrap_or(direction))));
        anomaly.flow = Some(&summary);
        anomaly.transaction = Some(transaction);
        cx.report(&Event::Anomaly(&anomaly), flow);
    }
    if is_logged(cx, transaction)
        && flow.detail.as_ref().is_none_or(|detail| detail.logged_early != Some(transaction.id()))
    {
        cx.report(&Event::Transaction(&summary, transaction, cx.now), flow);
    }
    let ordering =
        |direction| flow.variables.iter().flat_map(move |variables| variables.ordering(transaction.id(), direction));
    for file in transaction.files() {
        let sids: Vec<u32> = ordering(Some(file.direction)).collect();
        let mut info = FileInfo::new(&summary, transaction, file, cx.now);
        if cx.config.records.storage.all_files || !sids.is_empty() {
            store_file(cx, &mut info, file, &sids);
        }
        if cx.needs.files {
            cx.report(&Event::File(&info), flow);
        }
    }
    if ordering(None).next().is_some() {
        store_certificates(cx, transaction);
    }
}

fn store_file<'a>(cx: &mut Context<'_>, info: &mut FileInfo<'a>, file: &File, sids: &'a [u32]) -> Option<()> {
    let storage = &cx.config.records.storage;
    let (archive, name) =
        (storage.files.as_ref()?, hex::encode(file.digests[weir_eve::Digest::Sha256 as usize].as_ref()?));
    let path = format!("{}/{name}", &name[..2]);
    let is_kept = archive.keep(path.clone(), &file.content);
    *if is_kept { &mut cx.stats.files_stored } else { &mut cx.stats.files_not_stored } += 1;
    let (id, mut record) = (is_kept.then(|| storage.next_file_id())?, Vec::new());
    cx.stats.files_stored_in_part += u64::from((file.content.len() as u64) < file.size);
    info.stored = Some((id, sids));
    if storage.with_record {
        let mut layout = cx.config.records.outputs.first().cloned().unwrap_or_default();
        layout.types = vec!["fileinfo".into()];
        layout.write(&mut record, &mut Members::default(), &Event::File(info), &Scene::default());
        archive.keep(format!("{path}.{}.{id}.json", cx.now.as_secs()), &record);
    }
    Some(())
}

/// Stores the server's chain as PEM, under the fingerprint of its first certificate.
fn store_certificates(cx: &mut Context<'_>, transaction: &Transaction) -> Option<()> {
    let (archive, chain) =
        (cx.config.records.storage.certificates.as_ref()?, || transaction.certificates(Direction::ToClient));
    let mut text = Vec::new();
    for certificate in chain() {
        text.extend(b"-----BEGIN CERTIFICATE-----\n");
        for line in BASE64_STANDARD.encode(certificate).as_bytes().chunks(64) {
            text.extend(line.iter().chain(b"\n"));
        }
        text.extend(b"-----END CERTIFICATE-----\n");
    }
    let is_kept = archive.keep(format!("{}.pem", hex::encode(Sha1::digest(chain().next()?))), &text);
    *if is_kept { &mut cx.stats.files_stored } else { &mut cx.stats.files_not_stored } += 1;
    Some(())
}
