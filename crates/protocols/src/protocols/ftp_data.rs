//! The data channels of FTP, which a control connection announces. They are never recognised by their bytes.

use serde::Serialize;
use weir_rules::{AppProto, Buffer, Direction};

use crate::Transaction;
use crate::body::BodyWriter;
use crate::expectation::Expectation;
use crate::log::{Member, Placement, Text, records};
use crate::parser::{Input, Output, Parser, Protocol, Recognition, Unparsed};
use crate::protocol_id::ProtocolId;

pub(super) static PROTOCOL: Protocol = Protocol {
    id: ProtocolId::App(AppProto::FtpData),
    carriers: &[],
    recognise: |_| Recognition::No,
    parser: || Box::new(Unparsed),
    log_type: None,
    counters: &[],
};

/// The parser of an announced data channel.
pub(crate) fn data_channel(expectation: Expectation) -> Box<dyn Parser> {
    Box::new(Transfer { expectation, transaction: None, file: None })
}

/// One file, which is one transaction.
struct Transfer {
    expectation: Expectation,
    transaction: Option<u64>,
    file: Option<BodyWriter>,
}

impl Parser for Transfer {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let data = input.some(usize::MAX)?;
        let Expectation { direction, is_upload, ref file_name, .. } = self.expectation;
        if out.direction != direction {
            return Some(());
        }
        if self.transaction.is_none() {
            let (transaction, cx) = out.current_with_context(&mut self.transaction);
            for direction in Direction::BOTH {
                transaction.keep(Buffer::FtpDataCommand, direction, if is_upload { b"stor" } else { b"retr" });
            }
            transaction.keep(Buffer::FileName, direction, file_name);
            self.file = BodyWriter::open(transaction, cx, Buffer::FileData, direction, cx.config.file_limit);
        }
        if let Some(file) = self.file
            && let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, direction))
        {
            file.append(transaction, out.cx, data);
        }
        Some(())
    }

    fn gap(&mut self, _out: &mut Output, _missing: u64) -> bool {
        true
    }

    fn memory(&self) -> usize {
        self.expectation.file_name.capacity()
    }
}

records! {
    struct TransferRecord<'a> {
        filename: Option<Text<'a>>,
        command: Option<Text<'a>>,
    }
}

pub(super) fn record(transaction: &Transaction, _: Placement) -> impl Serialize {
    let command = transaction.first(Buffer::FtpDataCommand).map(|command| command.to_ascii_uppercase().into());
    Member("ftp_data", TransferRecord { filename: transaction.first_text(Buffer::FileName), command })
}
