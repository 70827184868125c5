//! Every disk that a consumer ever had.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Past {
    disks: BTreeMap<String, Name>,
    plugs: usize,
}

#[derive(Clone, Debug)]
struct Name {
    /// How many other names came before it.
    place: usize,
    volumes: Vec<(String, usize)>,
}

impl Past {
    pub(super) fn add(&mut self, name: &str, volume: &str) {
        let (place, volumes) = (self.disks.len(), Vec::new());
        let name = self.disks.entry(name.to_owned());
        let volumes = &mut name.or_insert(Name { place, volumes }).volumes;
        volumes.retain(|it| it.0 != volume);
        volumes.push((volume.to_owned(), self.plugs));
        self.plugs += 1;
    }

    /// Each volume that had this name, newest last, with the number of its last plug.
    pub fn of(&self, name: &str) -> &[(String, usize)] {
        self.disks.get(name).map_or(&[], |it| &it.volumes)
    }

    pub fn names(&self) -> usize {
        self.disks.len()
    }

    pub fn is_among_the_first(&self, names: usize, name: &str) -> bool {
        self.disks.get(name).is_some_and(|it| it.place < names)
    }
}
