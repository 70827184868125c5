//! How large the steps are once `repeat` is unrolled and groups are spread. It is worked out before
//! either is done, so that a file that passes a limit is refused at once.

use std::collections::BTreeSet;

use super::reader::{MOST_CONSUMERS, Reader, too_many_consumers};
use crate::document::{MOST_MIB, Node, Read};

pub(super) const MOST_STEPS: usize = 10_000;

#[derive(Default)]
struct Size {
    steps: usize,
    bytes: usize,
    pods: BTreeSet<String>,
}

/// Every other mistake is left for the reading of the steps to find.
pub(super) fn check(reader: &Reader, steps: &Node) -> Read<()> {
    Size::default().add(reader, steps, 1)
}

impl Size {
    fn add(&mut self, reader: &Reader, steps: &Node, times: usize) -> Read<()> {
        for step in steps.items() {
            let Ok([(key, body)]) = step.entries() else {
                continue;
            };
            if step.get("repeat").is_some() {
                let rounds = body.get("times").map(|it| it.number(1..=MOST_STEPS));
                if let (Some(Ok(rounds)), Some(steps)) = (rounds, body.get("steps")) {
                    self.add(reader, steps, times.saturating_mul(rounds))?;
                }
                continue;
            }
            let short = step.get("plug").or(step.get("unplug"));
            let lists = [short, body.get("volumes"), body.get("twice")];
            let names = lists.into_iter().flatten().flat_map(Node::items);
            // No step has more, and to count them all would take long.
            let spread = names.filter_map(|it| reader.group(it)).flatten();
            let spread = spread.take(2 * reader.volumes.len()).map(String::len);
            let bytes = body.to_string().len() + spread.sum::<usize>();
            self.steps = self.steps.saturating_add(times);
            self.bytes = self.bytes.saturating_add(bytes.saturating_mul(times));
            self.is_within_the_limits(key)?;
            if let Some(name) = step.get("pod").and_then(|it| it.get("name")) {
                self.pods.insert(name.to_string());
                if self.pods.len() + reader.consumers.len() > MOST_CONSUMERS {
                    return Err(too_many_consumers(name));
                }
            }
            if step.get("parallel").is_some() {
                self.add(reader, body, times)?;
            }
        }
        Ok(())
    }

    fn is_within_the_limits(&self, step: &Node) -> Read<()> {
        let limit = if self.steps > MOST_STEPS {
            format!("{MOST_STEPS} steps")
        } else if self.bytes > MOST_MIB << 20 {
            format!("{MOST_MIB} MiB")
        } else {
            return Ok(());
        };
        Err(step.mistake(format!(
            "the scenario passes the limit of {limit} after expansion"
        )))
    }
}
