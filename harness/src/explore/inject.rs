//! Puts one fault into a scenario, together with the steps that lift it again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::case::{Case, Origin};
use super::draft::{Item, leaves};
use super::points::{Fault, Named, Place, Point};
use crate::error::Result;
use crate::history::Time;
use crate::scenario::{self, Action, Component, Condition, Plan, Process, Step, Verb};

/// Long enough for a component to go round twice on its stale view.
pub const STALE_FOR: &str = "2s";
/// A scenario with a shorter one has left no time for a restart.
const LEAST_TIMEOUT: Duration = Duration::from_secs(30);
/// A controller manager that missed a deletion lets go of one of that pod's volumes a minute.
pub const TIMEOUT_WITHOUT_API: Duration = Duration::from_secs(180);

/// A trial that is to be swept.
pub struct Base {
    pub case: Case,
    /// The index of the item that was added to start the VMs.
    start: Option<usize>,
    /// The name of the added gate, which the scenario does not use.
    pub gate: String,
}

impl Base {
    pub fn of(plan: &Plan) -> Result<Self> {
        let mut case = Case::original(plan)?;
        let mut start = None;
        if let Some(draft) = case.draft.with_explicit_start(&case.plan) {
            start = draft.items.iter().position(|it| !it.arms_a_gate());
            case = Case::new(&plan.name, draft)?.vouched_for();
        }
        let steps = case.draft.steps();
        let mut names = (1..).map(|it| match it {
            1 => "fault".to_owned(),
            _ => format!("fault-{it}"),
        });
        let gate = names.find(|name| steps.iter().all(|it| it.body["as"] != *name));
        let gate = gate.unwrap_or_default();
        Ok(Self { case, start, gate })
    }

    /// The clean run. Only the requests of a process with a gate are recorded, and a condition that
    /// always holds gives it one.
    pub fn recording(&self, callers: &BTreeSet<Process>) -> Case {
        let mut plan = Plan::clone(&self.case.plan);
        std::sync::Arc::make_mut(&mut plan.steps).extend(callers.iter().map(|from| {
            let (verb, resource, from) = (Verb::List, "pods".to_owned(), *from);
            let point = scenario::Point::Api {
                verb,
                resource,
                from,
            };
            Step {
                line: 0,
                text: format!("record the requests of {from}"),
                action: Action::Expect(Condition::Call { point, hits: 0 }),
                wait: true,
                within: None,
            }
        }));
        Case {
            plan: Arc::new(plan),
            ..self.case.clone()
        }
    }

    pub fn name_of(&self, point: &Point) -> String {
        let start = self.start;
        format!("{}::{}", self.case.plan.name, Named { point, start })
    }

    /// `reached` is when the clean run came to the point.
    pub fn with(&self, point: &Point, reached: Time) -> Result<Case> {
        let (mut draft, gate) = (self.case.draft.clone(), &self.gate);
        let least = match point.victim.component {
            Component::ApiServer => TIMEOUT_WITHOUT_API,
            _ => LEAST_TIMEOUT,
        };
        if self.case.plan.timeout < least {
            draft
                .head
                .insert("timeout".into(), seconds(least.as_secs()));
        }
        let (mut fired, items) = (json!({"gate": gate}), &mut draft.items);
        let span = match point.place {
            Place::Write { step, .. } | Place::View { step, .. } => {
                let passive = items.iter().skip(step + 1).take_while(|it| it.is_passive());
                step..step + 1 + passive.count()
            }
            Place::Call { .. } => {
                let way_there = (2 * reached).div_ceil(10_000) * 10;
                fired["within"] = seconds(self.case.plan.timeout.max(least).as_secs() + way_there);
                items.iter().take_while(|it| it.arms_a_gate()).count()..items.len()
            }
        };
        let vouched = match point.place {
            Place::Call { .. } => 0,
            _ => leaves(&items[..span.start]).len(),
        };
        let (fired, release) = (
            Item::step("await", fired),
            Item::step("release", json!(gate)),
        );
        let lifting = match point.fault {
            // The call may trail the last step, and the gates are released when that ends.
            Fault::Lost => vec![fired],
            Fault::Stale => vec![fired, Item::step("observe", json!(STALE_FOR)), release],
            Fault::Before | Fault::After => {
                vec![
                    fired,
                    release,
                    Item::step("restart", process("component", point.victim)),
                ]
            }
        };
        let disturbed = items.drain(span.clone()).collect();
        items.insert(span.start, Item::Parallel(vec![disturbed, lifting]));
        let armed_at = match point.place {
            // Of two gates on one call, the older acts.
            Place::Call { .. } => 0,
            _ => span.start,
        };
        items.insert(armed_at, self.arm(point));
        Ok(Case {
            vouched: (0..vouched).collect(),
            origin: Origin::Swept,
            ..Case::new(&self.name_of(point), draft.numbered())?
        })
    }

    fn arm(&self, point: &Point) -> Item {
        let (mut at, nth) = match &point.place {
            Place::Write {
                from,
                verb,
                resource,
                nth,
                ..
            } => (api(*verb, resource, *from), *nth),
            Place::View { resource, .. } => (api(Verb::Watch, resource, point.victim), 1),
            Place::Call {
                method,
                volume,
                node,
                nth,
            } => {
                let mut at = json!({"csi": method, "volume": volume});
                node.iter().for_each(|node| at["node"] = json!(node));
                (at, *nth)
            }
        };
        if nth > 1 {
            at["nth"] = json!(nth);
        }
        let (verb, mut body) = match point.fault {
            Fault::Stale => ("hold", at),
            Fault::Lost => {
                at["times"] = json!(1);
                ("lose", at)
            }
            when @ (Fault::Before | Fault::After) => {
                let mut crash = process("component", point.victim);
                crash[when.to_string()] = at;
                ("crash", crash)
            }
        };
        body["as"] = json!(self.gate);
        Item::step(verb, body)
    }
}

pub fn seconds(count: u64) -> Json {
    json!(format!("{count}s"))
}

pub fn process(key: &str, process: Process) -> Json {
    match process.node {
        1 => json!({key: process.component}),
        node => json!({key: process.component, "node": node}),
    }
}

pub fn api(verb: Verb, resource: &str, from: Process) -> Json {
    let mut point = process("from", from);
    (point["api"], point["resource"]) = (json!(verb), json!(resource));
    point
}
