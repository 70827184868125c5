//! Puts one fault into a scenario, together with the steps that lift it again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::case::{Case, Origin};
use super::draft::{Draft, arms_a_gate, is_passive, leaves, parallel};
use super::points::{Fault, Named, Place, Point};
use super::power_loss;
use crate::error::Result;
use crate::history::Time;
use crate::scenario::write::duration;
use crate::scenario::{
    self, Action, Component, Condition, Effect, Gate, Plan, Process, Step, Verb,
};

/// Long enough for a component to go round twice on its stale view.
pub const STALE_FOR: Duration = Duration::from_secs(2);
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
    /// Whose points it is for.
    pub components: BTreeSet<Component>,
}

impl Base {
    pub fn of(plan: &Plan, components: BTreeSet<Component>) -> Result<Self> {
        let case = Case::new(&plan.name, Draft::with_explicit_start(plan)?)?;
        Ok(Self::new(case, plan, components))
    }

    /// The inner error says why the trial cannot be swept so.
    pub fn for_power_loss(plan: &Plan) -> Result<Result<Self, &'static str>> {
        let name = format!("{}::power-loss", plan.name);
        let adapted = power_loss::adapt(Draft::with_explicit_start(plan)?, plan);
        let case = adapted.and_then(|it| {
            Case::new(&name, it).map_err(|_| "its steps do not fit a VirtualMachine")
        });
        Ok(case.map(|it| Self::new(it, plan, [Component::Node].into())))
    }

    fn new(case: Case, plan: &Plan, components: BTreeSet<Component>) -> Self {
        let case = case.vouched_for();
        let (start, steps) = (plan.autostart, case.draft.steps());
        let is_taken = |name: &String| {
            steps.iter().any(|it| match &it.action {
                Action::Arm(Gate { name: gate, .. })
                | Action::Damage { gate, .. }
                | Action::Drain { gate, .. }
                | Action::Partition { gate, .. }
                | Action::OutOfService { gate, .. } => gate == name,
                _ => false,
            })
        };
        let mut names = (1..).map(|it| match it {
            1 => "fault".to_owned(),
            _ => format!("fault-{it}"),
        });
        let gate = names.find(|name| !is_taken(name)).unwrap_or_default();
        Self {
            case,
            start,
            gate,
            components,
        }
    }

    /// The clean run. Only the requests of a process with a gate are recorded, and a condition that
    /// always holds gives it one.
    pub fn recording(&self, callers: &BTreeSet<Process>) -> Case {
        let mut plan = Plan::clone(&self.case.plan);
        Arc::make_mut(&mut plan.steps).extend(callers.iter().map(|from| {
            let point = scenario::Point::api(Verb::List, "pods", *from);
            Step {
                text: format!("record the requests of {from}"),
                ..Action::Expect(Condition::Call { point, hits: 0 }).into()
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
            draft.head.insert("timeout".into(), duration(least));
        }
        let (mut fired, items) = (Step::from(Action::await_gate(gate)), &mut draft.items);
        let span = match point.place {
            Place::Write { step, .. } | Place::View { step, .. } => {
                let passive = items.iter().skip(step + 1).take_while(|it| is_passive(it));
                step..step + 1 + passive.count()
            }
            Place::Call { .. } => {
                let way_there = (2 * reached).div_ceil(10_000) * 10;
                fired.within =
                    Some(self.case.plan.timeout.max(least) + Duration::from_secs(way_there));
                items.iter().take_while(|it| arms_a_gate(it)).count()..items.len()
            }
        };
        let vouched = match point.place {
            Place::Call { .. } => 0,
            _ => leaves(&items[..span.start]).len(),
        };
        let release = Action::release(gate).into();
        let lifting = match point.fault {
            // The call may trail the last step, and the gates are released when that ends.
            Fault::Lost => vec![fired],
            Fault::Stale => vec![fired, Action::Observe(STALE_FOR).into(), release],
            Fault::Before | Fault::After => {
                vec![fired, release, Action::Restart(point.victim).into()]
            }
        };
        let disturbed = items.drain(span.clone()).collect();
        items.insert(span.start, parallel(vec![disturbed, lifting]));
        let armed_at = match point.place {
            // Of two gates on one call, the older acts.
            Place::Call { .. } => 0,
            _ => span.start,
        };
        items.insert(armed_at, Action::Arm(self.arm(point)).into());
        Ok(Case {
            vouched: (0..vouched).collect(),
            origin: Origin::Swept,
            ..Case::new(&self.name_of(point), draft.numbered())?
        })
    }

    fn arm(&self, point: &Point) -> Gate {
        let (at, first) = match point.place.clone() {
            Place::Write {
                from,
                verb,
                resource,
                nth,
                ..
            } => (scenario::Point::api(verb, &resource, from), nth),
            Place::View { resource, .. } => {
                (scenario::Point::api(Verb::Watch, resource, point.victim), 1)
            }
            Place::Call {
                method,
                volume,
                node,
                nth,
            } => {
                let at = scenario::Point::Csi {
                    method,
                    volume: Some(volume),
                    node,
                };
                (at, nth)
            }
        };
        let effect = match point.fault {
            Fault::Stale => Effect::Hold,
            Fault::Lost => Effect::Lose,
            Fault::Before => Effect::CrashBefore(point.victim),
            Fault::After => Effect::CrashAfter(point.victim),
        };
        let times = (!effect.parks()).then_some(1);
        Gate {
            first,
            times,
            ..Gate::new(&self.gate, at, effect)
        }
    }
}
