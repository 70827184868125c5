use std::sync::Arc;

use rstest::rstest;

use super::{HEAD, plans, refusal};
use crate::scenario::Action;

fn file(rest: &str) -> String {
    format!("{HEAD}modes: block\n{rest}\n")
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

fn bytes(count: usize) -> String {
    let text = file("steps: [observe: 1s]");
    format!("{text}{}", "#".repeat(count - text.len()))
}

/// The file, its steps, the step and its fields are the first four.
fn levels(count: usize) -> String {
    let (open, close) = ("{x: ".repeat(count - 4), "}".repeat(count - 4));
    file(&format!(
        "steps:\n  - patch: {{object: node/1, merge: {open}1{close}}}"
    ))
}

fn volumes(count: usize) -> String {
    let volumes = list(count, |index| format!("v{index}: {{}}"));
    file(&format!("volumes: {{{volumes}}}\nsteps: [observe: 1s]"))
}

fn consumers(count: usize) -> String {
    let pods = list(count, |n| format!("pod: {{name: p{n}, volumes: a}}"));
    file(&format!("volumes: {{a: {{}}}}\nsteps: [{pods}]"))
}

fn vms(count: usize) -> String {
    let vms = list(count, |n| format!("v{n}: {{autostart: false}}"));
    file(&format!("vms: {{{vms}}}\nsteps: [observe: 1s]"))
}

fn size(count: usize) -> String {
    let size = format!("{:0>count$}", "16Mi");
    file(&format!(
        "volumes: {{a: {{size: {size}}}}}\nsteps: [plug: a]"
    ))
}

fn written_steps(count: usize) -> String {
    file(&format!("steps:{}", "\n  - observe: 1s".repeat(count)))
}

fn repeated_steps(count: usize) -> String {
    file(&format!("steps: [{}]", repeat(count, "observe: 1s")))
}

fn repeat(times: usize, step: &str) -> String {
    format!("repeat: {{times: {times}, steps: [{step}]}}")
}

#[rstest]
#[case(bytes, 1 << 20, "1 MiB")]
#[case(levels, 16, "16 levels")]
#[case(volumes, 256, "256 volumes")]
#[case(consumers, 128, "128 VMs and pods")]
#[case(vms, 256, "256 VMs")]
#[case(size, 64, "64 characters")]
#[case(written_steps, 10_000, "10000 steps")]
#[case(repeated_steps, 10_000, "10000 steps")]
fn a_file_may_reach_a_limit_but_not_pass_it(
    #[case] make: fn(usize) -> String,
    #[case] most: usize,
    #[case] limit: &str,
) {
    assert_eq!(plans(make(most)).len(), 1);
    let message = refusal(make(most + 1));
    assert!(message.contains(limit), "{message}");
}

fn alias_bomb() -> String {
    let level = |n: usize| format!("&l{} [{}]", n + 1, list(9, |_| format!("*l{n}")));
    format!("tags: [&l0 x, {}]", list(12, level))
}

fn long_aliases() -> String {
    let aliases = list(1000, |_| "*long".to_owned());
    format!("tags: [&long {}, {aliases}]", "x".repeat(100_000))
}

fn nested_repeats() -> String {
    let step = repeat(10_000, &repeat(10_000, &repeat(10_000, "observe: 1s")));
    format!("steps: [{step}]")
}

fn long_step_repeated() -> String {
    let step = format!("await: {{event: {}}}", "x".repeat(10_000));
    format!("steps: [{}]", repeat(10_000, &step))
}

fn group_repeated() -> String {
    let steps = repeat(5000, "plug: d, unplug: d");
    format!("volumes: {{d: {{count: 256}}}}\nsteps: [{steps}]")
}

#[rstest]
#[case::group_repeated(group_repeated(), "4 MiB")]
#[case::many_values(format!("tags: [{}]", "a,".repeat(150_000)), "150000 values")]
#[case::deep_by_aliases(format!("tags: [&a {0}{1}, {0}*a{1}]", "[".repeat(9), "]".repeat(9)), "16 levels")]
#[case::alias_bomb(alias_bomb(), "aliases")]
#[case::long_aliases(long_aliases(), "4 MiB")]
#[case::nested_repeats(nested_repeats(), "10000 steps")]
#[case::long_step_repeated(long_step_repeated(), "4 MiB")]
#[case::brackets(format!("tags: {}", "[".repeat(100_000)), "16 levels")]
#[case::dashes(format!("tags:\n{}", "- ".repeat(100_000)), "16 levels")]
fn a_small_file_that_would_grow_huge_is_refused(#[case] rest: String, #[case] limit: &str) {
    let message = refusal(file(&rest));
    assert!(message.contains(limit), "{message}");
    assert!(message.contains("limit"), "{message}");
}

#[test]
fn what_a_count_a_repeat_or_a_mode_multiplies_is_kept_once() {
    let steps = repeat(50, "patch: {object: node/1, merge: {a: b}}");
    let volumes = "{d: {count: 2, parameters: {a: b}}}";
    let plans = plans(format!("{HEAD}volumes: {volumes}\nsteps: [{steps}]"));
    assert!(Arc::ptr_eq(&plans[0].steps, &plans[1].steps));
    assert_eq!(Arc::strong_count(&plans[1].volumes["d-1"].parameters), 2);
    let Action::Patch { merge, .. } = &plans[0].steps[0].action else {
        panic!("{:?}", plans[0].steps[0]);
    };
    assert_eq!(Arc::strong_count(merge), 50);
}

#[test]
fn a_repeat_is_checked_for_as_long_as_its_rounds_differ() {
    // The first round takes the disk named `a`, and the second the one whose volume is `a`.
    let plugs = "plug: {volumes: a, as: x}, plug: {volumes: b, as: a}";
    let rounds = |times| {
        let steps = format!("{plugs}, {}", repeat(times, "unplug: a"));
        file(&format!("volumes: {{a: {{}}, b: {{}}}}\nsteps: [{steps}]"))
    };
    assert_eq!(plans(rounds(2))[0].steps.len(), 5);
    assert!(refusal(rounds(3)).contains("`a` is not plugged"));
}
