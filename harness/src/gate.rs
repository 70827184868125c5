//! Which of a trial's gates acts on a call.

pub use plugfest_agent::protocol::{Address, CallState, Confinement, Order, Traffic};
use plugfest_contract::layout::vm_of_memory;

use crate::history::{ApiCall, Role};
use crate::scenario::{CsiMethod, Gate, NodeNumber, Point, Process, Verb};

/// A call, in a scenario's terms.
#[derive(Clone, Debug)]
pub enum Match<'a> {
    /// `volumes` are all those that have its disk.
    Csi {
        method: CsiMethod,
        volumes: Vec<&'a str>,
        node: Option<NodeNumber>,
    },
    Api {
        from: Process,
        call: &'a ApiCall,
        /// Of the pod that it gives a node.
        binds: Option<Role>,
        /// It writes an object that has no status subresource, so it stands for an update of that.
        may_write_status: bool,
    },
    Terminating,
    Importing(&'a str),
}

impl Match<'_> {
    pub fn is_at(&self, point: &Point) -> bool {
        match point {
            Point::Csi {
                method,
                volume,
                node,
            } if let Self::Csi {
                method: called,
                volumes,
                node: at,
            } = self =>
            {
                method == called
                    && volume.as_deref().is_none_or(|it| volumes.contains(&it))
                    && node.is_none_or(|it| Some(it) == *at)
            }
            Point::Api {
                verb,
                resource,
                from,
            } if let Self::Api {
                from: caller,
                call,
                may_write_status,
                ..
            } = self =>
            {
                // A client whose watch is held would otherwise catch up when it next lists.
                let verb_fits =
                    *verb == call.verb || (*verb, call.verb) == (Verb::Watch, Verb::List);
                let status_fits = *may_write_status
                    && *verb == Verb::Update
                    && resource.strip_suffix("/status") == Some(&call.resource);
                from == caller && (status_fits || (verb_fits && *resource == call.resource))
            }
            Point::Scheduling if let Self::Api { binds, .. } = self => {
                *binds == Some(Role::Attachment)
            }
            Point::SchedulingLauncher if let Self::Api { binds, .. } = self => {
                *binds == Some(Role::Launcher)
            }
            // The mounter's first write of the memory, while the guest still runs.
            Point::Transfer(vm) if let Self::Api { call, .. } = self => {
                (call.verb, &*call.resource) == (Verb::Patch, "configmaps")
                    && vm_of_memory(&call.name) == Some(vm)
            }
            Point::Importing(volume) => matches!(self, Self::Importing(it) if it == volume),
            Point::Terminating => matches!(self, Self::Terminating),
            _ => false,
        }
    }
}

/// The armed gates, oldest first, each with the number of calls that it has matched.
#[derive(Default)]
pub struct Rules(Vec<(Gate, usize)>);

impl Rules {
    pub fn arm(&mut self, gate: Gate) {
        self.0.push((gate, 0));
    }

    pub fn release(&mut self, name: &str) {
        self.0.retain(|(gate, _)| gate.name != name);
    }

    /// Every gate counts the call, and the oldest whose turn it is acts.
    pub fn judge(&mut self, call: &Match) -> Option<Gate> {
        let mut acting = None;
        for (gate, matched) in self.0.iter_mut().filter(|it| call.is_at(&it.0.point)) {
            *matched += 1;
            let acted = matched.checked_sub(gate.first);
            if acted.is_some_and(|acted| gate.times.is_none_or(|times| acted < times)) {
                acting.get_or_insert_with(|| gate.clone());
            }
        }
        acting
    }

    /// The call that this gate last acted on does not count.
    pub fn give_back(&mut self, name: &str) {
        let own = self.0.iter_mut().filter(|it| it.0.name == name);
        own.for_each(|(_, matched)| *matched = matched.saturating_sub(1));
    }

    pub fn armed(&self) -> impl Iterator<Item = &Gate> {
        self.0.iter().map(|(gate, _)| gate)
    }

    /// Those that will act again, or may still have a call parked.
    pub fn in_the_way(&self) -> impl Iterator<Item = &Gate> {
        let is_in_the_way = |(gate, matched): &&(Gate, usize)| {
            gate.effect.parks() || (gate.times).is_none_or(|times| matched + 1 < gate.first + times)
        };
        self.0.iter().filter(is_in_the_way).map(|(gate, _)| gate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{Code, Effect};

    fn gate(name: &str, first: usize, times: Option<usize>) -> Gate {
        let point = Point::Csi {
            method: CsiMethod::NodeStageVolume,
            volume: Some("a".into()),
            node: Some(2),
        };
        Gate {
            name: name.into(),
            point,
            effect: Effect::Hold,
            first,
            times,
        }
    }

    fn probed(volume: &str, node: NodeNumber) -> Match<'_> {
        Match::Csi {
            method: CsiMethod::NodeStageVolume,
            volumes: vec![volume],
            node: Some(node),
        }
    }

    fn five_calls(rules: &mut Rules) -> String {
        let acting = (0..5).map(|_| rules.judge(&probed("a", 2)));
        String::from_iter(acting.map(|it| it.map_or("-".to_owned(), |it| it.name)))
    }

    #[rstest::rstest]
    #[case(1, None, "ggggg")]
    #[case(2, Some(1), "-g---")]
    #[case(1, Some(2), "gg---")]
    #[case(3, Some(2), "--gg-")]
    fn a_gate_acts_on_the_matches_that_it_names(
        #[case] first: usize,
        #[case] times: Option<usize>,
        #[case] acts: &str,
    ) {
        let mut rules = Rules::default();
        rules.arm(gate("g", first, times));
        assert!(rules.judge(&probed("b", 2)).is_none() && rules.judge(&probed("a", 1)).is_none());
        assert_eq!(five_calls(&mut rules), acts);
    }

    #[rstest::rstest]
    #[case(Effect::Fail(Code::Http(500)), 5, false)]
    #[case(Effect::Fail(Code::Http(500)), 6, true)]
    #[case(Effect::Hold, 1, true)]
    fn a_spent_gate_is_out_of_the_way_unless_it_holds_a_call(
        #[case] effect: Effect,
        #[case] times: usize,
        #[case] is_in_the_way: bool,
    ) {
        let mut rules = Rules::default();
        rules.arm(Gate {
            effect,
            ..gate("g", 1, Some(times))
        });
        five_calls(&mut rules);
        assert_eq!(rules.in_the_way().next().is_some(), is_in_the_way);
    }

    #[test]
    fn the_oldest_gate_acts_until_it_is_spent_or_released() {
        let mut rules = Rules::default();
        rules.arm(gate("a", 1, Some(2)));
        rules.arm(gate("b", 1, None));
        assert_eq!(five_calls(&mut rules), "aabbb");
        rules.release("b");
        assert_eq!(five_calls(&mut rules), "-----");
    }
}
