//! A file's bytes as text, however an editor saved it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Diagnostic, Mistake};

const LARGEST_FILE: usize = 1 << 20;
/// For a program that was started beside this one to open its end of a named pipe.
const WAIT_FOR_A_WRITER: Duration = Duration::from_millis(500);

/// A pipe is read like a file. To open one that has no writer would otherwise take for ever.
pub fn open(path: &Path) -> io::Result<BufReader<File>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    let (is_a_pipe, began) = (file.metadata()?.file_type().is_fifo(), Instant::now());
    let mut file = BufReader::new(file);
    while is_a_pipe && file.fill_buf()?.is_empty() {
        if began.elapsed() > WAIT_FOR_A_WRITER {
            return Err(io::Error::other("it is a pipe, and nothing writes to it"));
        }
        std::thread::sleep(WAIT_FOR_A_WRITER / 20);
    }
    Ok(file)
}

/// No more than it takes to see that the file is too large.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    (open(path).and_then(|it| it.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|error| Unreadable::new(path, error))?;
    Ok(bytes)
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {source}", path.display())]
pub struct Unreadable {
    path: PathBuf,
    source: Box<dyn std::error::Error + Send + Sync>,
}

impl Unreadable {
    pub fn new(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let (path, source) = (path.to_owned(), source.into());
        Self { path, source }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WrongFormat {
    #[error("it is not {0} ({1})")]
    Other(&'static str, #[source] serde_json::Error),
    #[error("format version {0} needs a newer plugfest")]
    Version(u32),
}

/// Reads JSON of one of our stored formats. `what` names that format in a message.
pub fn versioned<T: DeserializeOwned>(
    text: &str,
    version: u32,
    what: &'static str,
) -> Result<T, WrongFormat> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let (text, other) = (text.trim_start_matches('\u{feff}'), |it| {
        WrongFormat::Other(what, it)
    });
    match serde_json::from_str::<Versioned>(text)
        .map_err(other)?
        .version
    {
        found if found == version => serde_json::from_str(text).map_err(other),
        found => Err(WrongFormat::Version(found)),
    }
}

pub fn decode(label: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    let text = match bytes.len() > LARGEST_FILE {
        true => Err("the file passes the limit of 1 MiB"),
        false => to_text(bytes),
    };
    text.map_err(|cause| Diagnostic::new(label, "", Mistake::new(Default::default(), cause)))
}

pub fn to_text(bytes: &[u8]) -> Result<String, &'static str> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    // UTF-32 reads as UTF-16 with a NUL after each letter.
    let text = text.filter(|it| !it.contains('\0'));
    let text = text.ok_or("the file is not UTF-8 or UTF-16 text: save it as UTF-8")?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}
