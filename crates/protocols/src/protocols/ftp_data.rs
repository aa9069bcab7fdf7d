//! The data channels of FTP, which a control connection announces. They are never recognised by their bytes.

use crate::body::FileWriter;
use crate::expectation::Expectation;
use crate::parser::Unparsed;
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Client, "ftp_data"),
    describe,
    ..Protocol::new(App(AppProto::FtpData), &[], |_| Recognition::No, || Box::new(Unparsed))
};

/// The parser of an announced data channel.
pub(crate) fn data_channel(expectation: Expectation) -> Box<dyn Parser> {
    Box::new(Transfer { expectation, transaction: None, file: FileWriter::default() })
}

/// One file or listing, which is one transaction.
struct Transfer {
    expectation: Expectation,
    transaction: Option<u64>,
    file: FileWriter,
}

impl Transfer {
    fn transaction<'a>(&self, out: &'a mut Output) -> Option<&'a mut Transaction> {
        if out.direction == self.expectation.direction { out.find(self.transaction) } else { None }
    }
}

impl Parser for Transfer {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let data = input.some(usize::MAX)?;
        let Expectation { direction, command, ref file_name, .. } = self.expectation;
        if out.direction != direction {
            return Some(());
        }
        if self.transaction.is_none() {
            let (transaction, cx) = out.current_with_context(&mut self.transaction);
            transaction.note("command", command.as_bytes());
            for direction in Direction::BOTH {
                transaction.keep(Buffer::FtpDataCommand, direction, command.to_ascii_lowercase().as_bytes());
            }
            if !matches!(command, "LIST" | "NLST" | "MLSD") {
                transaction.keep(Buffer::FileName, direction, file_name);
                self.file = FileWriter::open(transaction, cx, direction, file_name, cx.config.file_limit);
            }
        }
        if let Some(transaction) = self.transaction.and_then(|id| out.transactions.get(id, direction)) {
            self.file.append(transaction, out.cx, data);
        }
        Some(())
    }

    fn gap(&mut self, out: &mut Output, missing: u64) -> bool {
        if let Some(transaction) = self.transaction(out) {
            self.file.gap(transaction, missing);
        }
        true
    }

    fn end(&mut self, out: &mut Output, _rest: &[u8]) {
        let is_whole = out.is_whole;
        if let Some(transaction) = self.transaction(out).filter(|_| is_whole) {
            self.file.close(transaction);
        }
    }

    fn memory(&self) -> usize {
        self.expectation.file_name.capacity()
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.object("ftp_data", |m| {
        m.maybe("filename", transaction.first(Buffer::FileName));
        m.maybe("command", transaction.noted("command"));
    });
}
