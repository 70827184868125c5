//! `converges`.

use super::{Breaches, Check, Moment};
use crate::history::{Event, World};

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
                breaches.add(
                    it.volume.as_deref(),
                    format!("the wanted state did not stay: {}", it.text),
                );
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
                breaches.add_at(
                    moment,
                    volume.as_deref(),
                    format!("expected {expected}, but {seen}"),
                );
            }
            Event::Rest { busy } => {
                let shortfalls = world.shortfalls();
                self.at_rest = shortfalls.is_empty() && busy.is_none();
                // An orphan that is retried for ever is reported as an orphan.
                if let Some(busy) = busy
                    .as_ref()
                    .filter(|_| shortfalls.is_empty() && world.orphans().is_empty())
                {
                    breaches.add(None, format!("rest was not reached: {busy}"));
                }
                for it in shortfalls {
                    breaches.add(
                        it.volume.as_deref(),
                        format!("the wanted state was not reached: {}", it.text),
                    );
                }
            }
            Event::CleanUp {} => self.at_rest = false,
            _ => {}
        }
    }
}
