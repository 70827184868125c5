//! `converges`.

use super::check::{Breaches, Check, Moment};
use crate::history::{Detail, Event, Lack, Missed, Shortfall, World};

#[derive(Default)]
pub(super) struct Converges {
    at_rest: bool,
}

impl Check for Converges {
    fn see(&mut self, world: &World, event: &Event, breaches: &mut Breaches) {
        // The world lags by one record, and the clean-up's first record follows the last at rest.
        if self.at_rest {
            for it in world.shortfalls() {
                self.at_rest = false;
                let seen = it.lack.into();
                breaches.add(it.volume.as_deref(), Detail::StateLost { seen });
            }
        }
        match event {
            Event::Unmet {
                line,
                expected,
                seen,
                volume,
            } => {
                let moment = Moment {
                    line: *line,
                    ..breaches.now
                };
                let (expected, seen) = (expected.clone(), seen.clone());
                let detail = of_a_wait(world, *line, volume, Missed::ByAStep { expected, seen });
                breaches.add_at(moment, volume.as_deref(), detail);
            }
            Event::Rest { busy } => {
                let shortfalls = world.shortfalls();
                self.at_rest = shortfalls.is_empty() && busy.is_none();
                // An orphan that is retried for ever is reported as an orphan.
                if let Some(busy) = busy
                    && shortfalls.is_empty()
                    && world.orphans().is_empty()
                {
                    breaches.add(None, Detail::NoRest { busy: busy.clone() });
                }
                for it in shortfalls {
                    let seen = it.lack.to_string();
                    let detail = of_a_shortfall(&it, Missed::AtRest { seen });
                    breaches.add(it.volume.as_deref(), detail);
                }
            }
            Event::CleanUp {} => self.at_rest = false,
            _ => {}
        }
    }
}

/// The record of a wait has only words, so its kind comes from the state at which it ran out.
fn of_a_wait(world: &World, line: usize, volume: &Option<String>, missed: Missed) -> Detail {
    let (shortfalls, orphans) = (world.shortfalls(), world.orphans());
    let is_a_pod = |it: &Detail| matches!(it, Detail::PodLeft { .. });
    let is_left = match volume {
        Some(name) => world.lingers(name) || orphans.iter().any(|it| it.volume == *volume),
        None => line == 0 || orphans.iter().any(|it| is_a_pod(&it.detail)),
    };
    let own = shortfalls.iter().find(|it| it.volume == *volume);
    let may_be_it = |it: &&Shortfall| it.volume.is_none() || volume.is_none();
    let other = shortfalls.iter().find(may_be_it);
    match (own, other) {
        (Some(shortfall), _) => of_a_shortfall(shortfall, missed),
        _ if is_left => Detail::NotRemoved { missed },
        (_, Some(shortfall)) => of_a_shortfall(shortfall, missed),
        _ => Detail::UnmetCondition { missed },
    }
}

fn of_a_shortfall(shortfall: &Shortfall, missed: Missed) -> Detail {
    let consumer = shortfall.consumer.clone();
    match shortfall.lack {
        Lack::NotRunning { .. } | Lack::Deleted(_) => Detail::NotRunning { consumer, missed },
        Lack::NoStatus(_) | Lack::Unplugged(_) => Detail::NoStatus { consumer, missed },
        Lack::NotReady { phase, .. } => Detail::DiskNotReady {
            consumer,
            phase,
            missed,
        },
        Lack::Migrating { .. } => Detail::NotMigrated { consumer, missed },
        Lack::NotExpanded { .. } => Detail::NotExpanded { consumer, missed },
        Lack::TemplateDiffers { .. } => Detail::TemplateDiffers { consumer, missed },
        Lack::NotHeld { .. } | Lack::Fails { .. } | Lack::NotWritten(_) | Lack::NotOpen(_) => {
            Detail::DiskNotWorking { consumer, missed }
        }
    }
}
