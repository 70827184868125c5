//! Device rules as eBPF.
//!
//! On cgroup v2 the runtime's rules are one program. Rebuilding it from a guess of what it allowed
//! takes devices away, so ours go in front of it instead, each a fixed run of instructions that
//! answers "allow" for one device and otherwise falls through.

use std::collections::BTreeSet;

use super::Device;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

const LOAD_WORD: u8 = 0x61;
const AND: u8 = 0x57;
const SKIP_UNLESS_EQUAL: u8 = 0x55;
const SET: u8 = 0xb7;
const EXIT: u8 = 0x95;

const RULE_LENGTH: usize = 9;

const fn instruction(code: u8, to: u8, from: u8, offset: i16, immediate: i32) -> Instruction {
    let registers = match cfg!(target_endian = "little") {
        true => from << 4 | to,
        false => to << 4 | from,
    };
    Instruction {
        code,
        registers,
        offset,
        immediate,
    }
}

pub(super) const fn answer(allow: bool) -> [Instruction; 2] {
    [
        instruction(SET, 0, 0, 0, allow as i32),
        instruction(EXIT, 0, 0, 0, 0),
    ]
}

/// Register 1 points at three words: access and type, major, minor.
fn rule(Device(major, minor): Device) -> [Instruction; RULE_LENGTH] {
    const BLOCK_DEVICE: i32 = 1;
    let [allow, exit] = answer(true);
    [
        instruction(LOAD_WORD, 2, 1, 0, 0),
        instruction(AND, 2, 0, 0, 0xffff),
        instruction(SKIP_UNLESS_EQUAL, 2, 0, 6, BLOCK_DEVICE),
        instruction(LOAD_WORD, 2, 1, 4, 0),
        instruction(SKIP_UNLESS_EQUAL, 2, 0, 4, major.cast_signed()),
        instruction(LOAD_WORD, 2, 1, 8, 0),
        instruction(SKIP_UNLESS_EQUAL, 2, 0, 2, minor.cast_signed()),
        allow,
        exit,
    ]
}

/// Our rules, and the program that they stand in front of.
pub(super) fn split(mut program: &[Instruction]) -> (BTreeSet<Device>, &[Instruction]) {
    let mut devices = BTreeSet::new();
    while let Some((first, rest)) = program.split_first_chunk::<RULE_LENGTH>() {
        let number = |index: usize| first[index].immediate.cast_unsigned();
        let device = Device(number(4), number(6));
        if *first != rule(device) {
            break;
        }
        devices.insert(device);
        program = rest;
    }
    (devices, program)
}

pub(super) fn join(devices: &BTreeSet<Device>, original: &[Instruction]) -> Vec<Instruction> {
    let rules = devices.iter().flat_map(|device| rule(*device));
    rules.chain(original.iter().copied()).collect()
}
