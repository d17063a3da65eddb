//! What the kernel's log has said of GPUs. It is a ring, so a long-lived reader keeps what it has seen.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};

use slipway_api::gpu::Xid;

use crate::Root;
use crate::xid::{FELL_OFF_BUS, Sighting};

const PATH: &str = "/dev/kmsg";
/// A read with less room than a record fails.
const RECORD_BYTES: usize = 8192;
/// More than the largest ring, so that an endless file ends a read.
const MOST_BYTES_A_READ: usize = 64 << 20;
const MOST_XIDS: usize = 512;

#[derive(Default)]
pub struct KernelLog {
    reader: Option<BufReader<File>>,
    records: i64,
    /// With the last record that had each.
    xids: BTreeMap<Xid, i64>,
    pub(crate) module_rejected: Option<String>,
    pub(crate) init_failed: Option<String>,
    pub(crate) unreadable: Option<String>,
}

impl KernelLog {
    /// Reads what is new, without waiting for more.
    pub fn catch_up(&mut self, root: &Root) {
        let opened =
            || root.open(PATH).map(|file| file.map(|file| BufReader::with_capacity(RECORD_BYTES, file)));
        let mut reader = match self.reader.take().map_or_else(opened, |reader| Ok(Some(reader))) {
            Ok(Some(reader)) => reader,
            closed => return self.unreadable = closed.err().map(|finding| finding.evidence),
        };
        self.unreadable = None;
        let (mut line, mut total) = (Vec::new(), 0);
        while total < MOST_BYTES_A_READ {
            line.clear();
            match reader.by_ref().take(RECORD_BYTES as u64).read_until(b'\n', &mut line) {
                Ok(0) => break,
                Ok(length) => total += length,
                // Records were overwritten before we got to them.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => total += RECORD_BYTES,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return self.unreadable = Some(format!("{PATH} cannot be read: {error}")),
            }
            self.take(&String::from_utf8_lossy(&line));
        }
        self.reader = Some(reader);
    }

    pub(crate) fn sightings(&self) -> Vec<Sighting> {
        self.xids.iter().map(|(xid, record)| Sighting { xid: xid.clone(), record: *record }).collect()
    }

    /// A record is `priority,number,time,flags;text`. A line of `dmesg` has only the text.
    fn take(&mut self, record: &str) {
        let numbered = record
            .split_once(';')
            .and_then(|(head, text)| Some((head.split(',').nth(1)?.parse::<i64>().ok()?, text)));
        let (number, text) = numbered.unwrap_or((0, record));
        self.records = number.max(self.records.saturating_add(i64::from(!record.starts_with(' '))));
        if text.contains("unsigned module") || text.contains("Key was rejected") {
            self.module_rejected = Some(format!("{:.200}", text.trim()));
        }
        let Some((_, said)) = text.split_once("NVRM:") else { return };
        if said.contains("RmInitAdapter") {
            self.init_failed = Some(format!("{:.200}", said.trim()));
        }
        let code = said.split_once("Xid (").and_then(|(_, rest)| {
            rest.split_once("):")?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        });
        let Some(code) = code.or(said.contains("fallen off the bus").then_some(FELL_OFF_BUS)) else { return };
        let mut xid = Xid::default();
        (xid.code, xid.device) = (code, pci_address(said).unwrap_or("an unnamed GPU").to_owned());
        if self.xids.len() < MOST_XIDS || self.xids.contains_key(&xid) {
            self.xids.insert(xid, self.records);
        }
    }
}

/// Without its function, as an XID gives it: `0000:3b:00`.
fn pci_address(text: &str) -> Option<&str> {
    let words = text.split(|c: char| !c.is_ascii_hexdigit() && c != ':').map(|word| word.trim_matches(':'));
    words.into_iter().find(|word| word.matches(':').count() == 2 && (10..=14).contains(&word.len()))
}
