//! The five calls of libvirt's wire protocol that are needed. Its own client is a C library, and
//! `virsh` in the launcher would take a fifth of a second a call, through kubelet.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// A program and one of its procedures.
type Procedure = [u32; 2];

const CONNECT_OPEN: Procedure = [0x2000_8086, 1];
const DOMAIN_GET_XML_DESC: Procedure = [0x2000_8086, 14];
const DOMAIN_LOOKUP_BY_NAME: Procedure = [0x2000_8086, 23];
const DOMAIN_GET_JOB_INFO: Procedure = [0x2000_8086, 163];
const DOMAIN_MONITOR_COMMAND: Procedure = [0x2000_8087, 1];
const HUMAN_MONITOR: u32 = 1;
const NO_JOB: u32 = 0;
const NO_DOMAIN: u32 = 42;
const OPERATION_UNSUPPORTED: u32 = 84;
/// With the length before it.
const HEADER: usize = 28;
const LONGEST_MESSAGE: usize = 32 << 20;
/// libvirt itself waits 30 s for a domain that is busy.
pub const ANSWER_TIME: Duration = Duration::from_secs(60);

pub struct Libvirt(UnixStream);

/// A running domain, as calls name it.
pub struct Domain(Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("libvirt says: {message}")]
struct Refusal {
    code: u32,
    message: String,
}

impl Libvirt {
    pub fn open(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(ANSWER_TIME))?;
        let peer = rustix::net::sockopt::socket_peercred(&stream)?;
        let is_root = peer.uid.is_root();
        let uri = format!("qemu:///{}", if is_root { "system" } else { "session" });
        let mut libvirt = Self(stream);
        libvirt.call(CONNECT_OPEN, &[&word(1), &string(&uri), &word(0)])?;
        Ok(libvirt)
    }

    /// With its description. Nothing unless it runs.
    pub fn find(&mut self, name: &str) -> io::Result<Option<(Domain, String)>> {
        let mut find = || {
            let domain = self.call(DOMAIN_LOOKUP_BY_NAME, &[&string(name)])?;
            // It ends with its id, which is -1 while it is shut off.
            if domain.ends_with(&word(u32::MAX)) {
                return Ok(None);
            }
            let xml = self.call(DOMAIN_GET_XML_DESC, &[&domain, &word(0)])?;
            Ok(Some((Domain(domain), string_at(&xml, 0)?)))
        };
        match find() {
            Err(error) if code_of(&error) == Some(NO_DOMAIN) => Ok(None),
            found => found,
        }
    }

    /// Whether it is starting, or is the source or the target of a migration.
    pub fn has_a_job(&mut self, domain: &Domain) -> io::Result<bool> {
        match self.call(DOMAIN_GET_JOB_INFO, &[&domain.0]) {
            // Only a migration's source has its figures.
            Err(error) if code_of(&error) == Some(OPERATION_UNSUPPORTED) => Ok(true),
            info => Ok(word_at(&info?, 0)? != NO_JOB),
        }
    }

    pub fn monitor(&mut self, domain: &Domain, command: &str) -> io::Result<String> {
        let arguments = [&domain.0[..], &string(command), &word(HUMAN_MONITOR)];
        string_at(&self.call(DOMAIN_MONITOR_COMMAND, &arguments)?, 0)
    }

    fn call(&mut self, [program, number]: Procedure, arguments: &[&[u8]]) -> io::Result<Vec<u8>> {
        let arguments = arguments.concat();
        let length = (HEADER + arguments.len()) as u32;
        // Version 1, a call, with the serial number 0, since there is one at a time.
        let header = [length, program, 1, number, 0, 0, 0].map(word).concat();
        self.0.write_all(&[header, arguments].concat())?;
        let mut header = [0; HEADER];
        self.0.read_exact(&mut header)?;
        let length = (word_at(&header, 0)? as usize).checked_sub(HEADER);
        let length = length.filter(|it| *it <= LONGEST_MESSAGE);
        let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
        self.0.read_exact(&mut body)?;
        match word_at(&header, HEADER - 4)? {
            0 => Ok(body),
            _ => Err(io::Error::other(Refusal {
                code: word_at(&body, 0)?,
                message: string_at(&body, 12).unwrap_or_default(),
            })),
        }
    }
}

fn code_of(error: &io::Error) -> Option<u32> {
    Some(error.get_ref()?.downcast_ref::<Refusal>()?.code)
}

fn word(number: u32) -> [u8; 4] {
    number.to_be_bytes()
}

fn string(text: &str) -> Vec<u8> {
    let mut bytes = [&word(text.len() as u32), text.as_bytes()].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn word_at(bytes: &[u8], at: usize) -> io::Result<u32> {
    let word = bytes.get(at..).and_then(<[u8]>::first_chunk);
    Ok(u32::from_be_bytes(*word.ok_or(io::ErrorKind::InvalidData)?))
}

fn string_at(bytes: &[u8], at: usize) -> io::Result<String> {
    let text = bytes.get(at + 4..at + 4 + word_at(bytes, at)? as usize);
    Ok(String::from_utf8_lossy(text.ok_or(io::ErrorKind::InvalidData)?).into_owned())
}
