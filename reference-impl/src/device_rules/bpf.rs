//! The five `bpf` commands that read and replace a cgroup's device filters.
#![expect(
    unsafe_code,
    reason = "no safe wrapper of bpf(2) reads a loaded program back"
)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::program::Instruction;

const PROG_LOAD: u32 = 5;
const PROG_ATTACH: u32 = 8;
const PROG_GET_FD_BY_ID: u32 = 13;
const OBJ_GET_INFO_BY_FD: u32 = 15;
const PROG_QUERY: u32 = 16;

const PROG_TYPE_CGROUP_DEVICE: u32 = 15;
const ATTACH_CGROUP_DEVICE: u32 = 6;
const ALLOW_MULTI: u32 = 2;
const REPLACE: u32 = 4;

/// The kernel's limit for one cgroup.
const MOST_FILTERS: usize = 64;

pub(super) struct Filter {
    program: OwnedFd,
    /// The flags that it was attached with.
    flags: u32,
    pub instructions: Vec<Instruction>,
}

/// A command's argument as 32-bit words. It is longer than any command uses, as newer kernels
/// write results past the fields that older ones know.
#[repr(C, align(8))]
struct Words([u32; 32]);

impl Words {
    fn new(fields: &[u32]) -> Self {
        let mut words = Self([0; 32]);
        words.0[..fields.len()].copy_from_slice(fields);
        words
    }

    fn with_pointer<T>(mut self, index: usize, pointer: *const T) -> Self {
        let bytes = (pointer.expose_provenance() as u64).to_ne_bytes();
        for (word, half) in self.0[index..].iter_mut().zip(bytes.as_chunks().0) {
            *word = u32::from_ne_bytes(*half);
        }
        self
    }
}

/// # Safety
/// Each pointer in `words` must be valid for the length that goes with it.
unsafe fn bpf(command: u32, words: &mut Words) -> io::Result<i32> {
    // SAFETY: `words` is writable for the size given, and the caller answers for its pointers.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *words, size_of::<Words>()) };
    match result {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(result as i32),
    }
}

fn number(file: &impl AsRawFd) -> u32 {
    file.as_raw_fd().cast_unsigned()
}

pub(super) fn filters(cgroup: &File) -> io::Result<Vec<Filter>> {
    let mut ids = [0_u32; MOST_FILTERS];
    let room = MOST_FILTERS as u32;
    let fields = [number(cgroup), ATTACH_CGROUP_DEVICE, 0, 0, 0, 0, room];
    let mut query = Words::new(&fields).with_pointer(4, ids.as_mut_ptr());
    // SAFETY: `ids` has the room that the query states.
    unsafe { bpf(PROG_QUERY, &mut query) }?;
    let (flags, count) = (query.0[3], query.0[6] as usize);
    let filter = |id: &u32| {
        // SAFETY: this command takes no pointer, and returns a descriptor that nobody else owns.
        let program =
            unsafe { OwnedFd::from_raw_fd(bpf(PROG_GET_FD_BY_ID, &mut Words::new(&[*id]))?) };
        let length = read_back(&program, &mut [])?;
        let mut instructions = vec![Instruction::default(); length];
        if read_back(&program, &mut instructions)? == 0 {
            let why = "the kernel hides the device filter: set net.core.bpf_jit_harden below 2";
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        Ok(Filter {
            program,
            flags,
            instructions,
        })
    };
    ids.iter().take(count).map(filter).collect()
}

/// Fills `instructions` as far as they go, and returns the program's length, or 0 if it is hidden.
fn read_back(program: &OwnedFd, instructions: &mut [Instruction]) -> io::Result<usize> {
    let bytes = size_of_val(instructions) as u32;
    let mut info = Words::new(&[0, 0, 0, 0, 0, bytes]).with_pointer(8, instructions.as_mut_ptr());
    let fields = [number(program), size_of::<Words>() as u32];
    let mut request = Words::new(&fields).with_pointer(2, &raw mut info);
    // SAFETY: `info` and `instructions` are writable for the lengths stated, and any bytes are a
    // valid instruction.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut request) }?;
    let hidden = info.0[8] == 0 && info.0[9] == 0;
    Ok(if hidden {
        0
    } else {
        info.0[5] as usize / size_of::<Instruction>()
    })
}

/// The swap is atomic, so the cgroup is never without a filter.
pub(super) fn attach(
    cgroup: &File,
    instructions: &[Instruction],
    replacing: Option<&Filter>,
) -> io::Result<()> {
    let mut load = Words::new(&[PROG_TYPE_CGROUP_DEVICE, instructions.len() as u32])
        .with_pointer(2, instructions.as_ptr())
        .with_pointer(4, c"Apache".as_ptr());
    // SAFETY: both pointers are readable as stated, and nobody else owns the new descriptor.
    let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &mut load)?) };
    let (flags, old) = match replacing {
        Some(old) if old.flags & ALLOW_MULTI != 0 => (ALLOW_MULTI | REPLACE, number(&old.program)),
        // A cgroup that takes only one filter replaces it by itself.
        Some(old) => (old.flags, 0),
        None => (ALLOW_MULTI, 0),
    };
    let fields = [
        number(cgroup),
        number(&program),
        ATTACH_CGROUP_DEVICE,
        flags,
        old,
    ];
    // SAFETY: this command takes no pointer.
    unsafe { bpf(PROG_ATTACH, &mut Words::new(&fields)) }.map(drop)
}
