//! How long plugs and unplugs took, by the history.

use serde::{Deserialize, Serialize};

use crate::history::{Event, Intent, Record, Time, World};
use crate::scenario::{Consumer, Disk};

/// In milliseconds, one for each request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub plug: Vec<Time>,
    pub unplug: Vec<Time>,
}

impl Timings {
    pub fn is_empty(&self) -> bool {
        self.plug.is_empty() && self.unplug.is_empty()
    }
}

#[derive(Default)]
pub struct Stopwatch {
    running: Vec<Request>,
    timings: Timings,
    /// A fault leaves back-offs behind, so nothing is timed from the first one on.
    is_disturbed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plug,
    Unplug,
}

struct Request {
    way: Way,
    vm: Consumer,
    since: Time,
    disks: Vec<Disk>,
    /// The step that made it may still add disks to it.
    is_growing: bool,
    /// Something else than the storage decides when it ends.
    is_spoilt: bool,
}

impl Stopwatch {
    /// `world` does not have `record` in it yet.
    pub fn start(&mut self, world: &World, record: &Record) {
        match &record.event {
            Event::Step { .. } => self.running.iter_mut().for_each(|it| it.is_growing = false),
            Event::Intent(Intent::Plug { vm, disk }) => {
                self.ask(world, record.t, Way::Plug, vm, disk.clone())
            }
            Event::Intent(Intent::Unplug { vm, name }) => {
                if let Some(volume) = world.volume_of_disk(&Consumer::Vm(vm.clone()), name) {
                    let (name, volume) = (name.clone(), volume.to_owned());
                    self.ask(world, record.t, Way::Unplug, vm, Disk { name, volume });
                }
            }
            Event::Intent(
                Intent::Start { .. }
                | Intent::AddToTemplate { .. }
                | Intent::RemoveFromTemplate { .. },
            ) => {}
            Event::Intent(Intent::Stop(vm)) => self.running.retain(|it| it.vm != *vm),
            Event::Intent(_)
            | Event::Armed(_)
            | Event::Damage { .. }
            | Event::Drain { .. }
            | Event::Import { .. }
            | Event::Broken { .. } => {
                self.is_disturbed = true;
                self.running.clear();
            }
            _ => {}
        }
    }

    fn ask(&mut self, world: &World, now: Time, way: Way, vm: &str, disk: Disk) {
        if self.is_disturbed {
            return;
        }
        let vm = Consumer::Vm(vm.to_owned());
        let is_spoilt = match way {
            Way::Plug => world.runs(&vm).is_err() || world.is_unusable(&disk.volume),
            Way::Unplug => world.disk_works(&vm, &disk.name, 0).is_err(),
        };
        let mut running = self.running.iter_mut();
        match running.find(|it| it.is_growing && it.way == way && it.vm == vm) {
            Some(request) => {
                request.disks.push(disk);
                request.is_spoilt |= is_spoilt;
            }
            None => self.running.push(Request {
                way,
                vm,
                since: now,
                disks: vec![disk],
                is_growing: true,
                is_spoilt,
            }),
        }
    }

    /// `world` has the newest record in it.
    pub fn stop(&mut self, world: &World) {
        for request in &mut self.running {
            request.is_spoilt |= request.is_overtaken(world);
        }
        self.running.retain(|it| it.is_growing || !it.is_spoilt);
        let is_done = |it: &mut Request| !it.is_spoilt && it.is_done(world);
        for request in self.running.extract_if(.., is_done) {
            let samples = match request.way {
                Way::Plug => &mut self.timings.plug,
                Way::Unplug => &mut self.timings.unplug,
            };
            samples.push(world.now.saturating_sub(request.since));
        }
    }

    pub fn timings(&self) -> Timings {
        self.timings.clone()
    }
}

impl Request {
    /// A later step wants the opposite, or another consumer keeps the volume attached.
    fn is_overtaken(&self, world: &World) -> bool {
        let consumers = &world.desired.consumers;
        self.disks.iter().any(|disk| match self.way {
            Way::Plug => (consumers.get(&self.vm))
                .is_none_or(|it| it.disks.get(&disk.name) != Some(&disk.volume)),
            Way::Unplug => (consumers.values().flat_map(|it| it.disks.values()))
                .any(|it| world.volumes.identity_of(it) == world.volumes.identity_of(&disk.volume)),
        })
    }

    fn is_done(&self, world: &World) -> bool {
        let status = world.vms.get(world.uid_of(&self.vm));
        self.disks.iter().all(|disk| match self.way {
            Way::Plug => world.disk_works(&self.vm, &disk.name, self.since).is_ok(),
            Way::Unplug => {
                status.is_some_and(|it| !it.entries.contains_key(&disk.name))
                    && world.is_detached(&disk.volume).is_ok()
            }
        })
    }
}
