//! The bugs that can be put back, in the reference and in the loop driver, under one set of names.

use std::fmt;

use clap::ValueEnum;
use clap::builder::{PossibleValue, TypedValueParser};
use plugfest_fixtures::driver;
use plugfest_reference::defect as reference;

use crate::document::suggestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    Reference(reference::Defect),
    Driver(driver::Defect),
}

impl Defect {
    pub fn all() -> impl Iterator<Item = Self> {
        let of_reference = reference::Defect::value_variants().iter().copied();
        let of_driver = driver::Defect::value_variants().iter().copied();
        (of_reference.map(Self::Reference)).chain(of_driver.map(Self::Driver))
    }

    fn value(self) -> PossibleValue {
        let value = match self {
            Self::Reference(it) => it.to_possible_value(),
            Self::Driver(it) => it.to_possible_value(),
        };
        value.unwrap_or_default()
    }

    fn named(name: &str) -> Result<Self, String> {
        let names: Vec<_> = Self::all().map(|it| it.to_string()).collect();
        let found = Self::all().find(|it| it.value().matches(name, true));
        found.ok_or_else(|| suggestion("defect", name, &names))
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.value().get_name())
    }
}

/// Lists the defects in `--help`, and answers an unknown name with the nearest.
#[derive(Clone)]
pub struct DefectParser;

impl TypedValueParser for DefectParser {
    type Value = Defect;

    fn parse_ref(
        &self,
        command: &clap::Command,
        argument: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Defect, clap::Error> {
        Defect::named.parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Defect::all().map(Defect::value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_defect_is_found_by_its_name() {
        for defect in Defect::all() {
            assert_eq!(Defect::named(&defect.to_string()), Ok(defect));
        }
    }

    #[test]
    fn a_misspelt_defect_gets_the_nearest_name() {
        let help = Defect::named("stale-pod-id").unwrap_err();
        assert_eq!(help, "did you mean `stale-pod-uid`?");
    }
}
