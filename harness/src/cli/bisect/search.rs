//! Which candidate to run next. One failure proves that a candidate has the bug, but a pass may be luck.

/// Of the failing end, to see whether it fails every time.
const FIRST_RUNS: u32 = 3;
/// Of each end, before both count as passing.
pub const RUNS_FOR_A_FAILURE: u32 = 10;
/// The chance that a candidate with the bug passes all of its runs.
const RISK: f64 = 0.01;
const MOST_RUNS: u32 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Runs {
    pub failed: u32,
    pub passed: u32,
    pub inconclusive: u32,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Run(usize),
    /// Every candidate between them has been stepped over.
    Found {
        failing: usize,
        passing: usize,
    },
    BothEndsFail(usize, usize),
    NeitherEndFails(usize, usize),
    /// Fewer than two candidates reach a verdict.
    TooFew,
}

impl Runs {
    pub fn all(self) -> u32 {
        self.failed + self.passed + self.inconclusive
    }

    fn is_stepped_over(self) -> bool {
        self.failed == 0 && self.inconclusive > self.passed
    }
}

pub fn next(runs: &[Runs]) -> Next {
    let mut order = Vec::from_iter((0..runs.len()).filter(|it| !runs[*it].is_stepped_over()));
    let &[first, .., last] = &order[..] else {
        return Next::TooFew;
    };
    let less_tried = std::cmp::min_by_key(first, last, |it| runs[*it].all());
    match (runs[first].failed > 0, runs[last].failed > 0) {
        _ if runs[less_tried].all() == 0 => return Next::Run(less_tried),
        (true, true) => return Next::BothEndsFail(first, last),
        (false, false) if runs[less_tried].all() < RUNS_FOR_A_FAILURE => {
            return Next::Run(less_tried);
        }
        (false, false) => return Next::NeitherEndFails(first, last),
        (false, true) => order.reverse(),
        (true, false) => {}
    }
    if runs[order[0]].all() < FIRST_RUNS {
        return Next::Run(order[0]);
    }
    let last_failing = order.iter().rposition(|it| runs[*it].failed > 0);
    let (failing, beyond) = order.split_at(last_failing.unwrap_or(0) + 1);
    let untried = beyond.iter().take_while(|it| runs[**it].all() == 0).count();
    match (failing[failing.len() - 1], beyond[0]) {
        _ if untried > 0 => Next::Run(beyond[untried / 2]),
        (_, passing) if runs[passing].passed < passes_needed(runs) => Next::Run(passing),
        (failing, passing) => Next::Found { failing, passing },
    }
}

/// The rate of failure is reckoned as if one more run had passed, so it is never certain.
fn passes_needed(runs: &[Runs]) -> u32 {
    let failing = || runs.iter().filter(|it| it.failed > 0);
    let failed: u32 = failing().map(|it| it.failed).sum();
    let passed: u32 = failing().map(|it| it.passed).sum::<u32>() + 1;
    let luck = f64::from(passed) / f64::from(failed + passed);
    (1..MOST_RUNS)
        .find(|it| luck.powi(*it as i32) <= RISK)
        .unwrap_or(MOST_RUNS)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// `F` always fails, `p` passes, `?` is inconclusive, and `r` fails each third run of its own.
    fn search(candidates: &str) -> (Next, u32) {
        let mut runs = vec![Runs::default(); candidates.len()];
        loop {
            let index = match next(&runs) {
                Next::Run(index) => index,
                end => return (end, runs.iter().map(|it| it.all()).sum()),
            };
            let it = &mut runs[index];
            match candidates.as_bytes()[index] {
                b'F' => it.failed += 1,
                b'r' if it.all() % 3 == 2 => it.failed += 1,
                b'?' => it.inconclusive += 1,
                _ => it.passed += 1,
            }
        }
    }

    #[rstest]
    #[case::a_fix("FFFFFppp", 4, 5)]
    #[case::a_regression("ppFFFFFF", 2, 1)]
    #[case::neighbours("Fp", 0, 1)]
    #[case::past_inconclusive_ones("FF???Fp?p", 5, 6)]
    #[case::inconclusive_ends("??FFp?", 3, 4)]
    #[case::inconclusive_between("FF??pp", 1, 4)]
    #[case::a_race("rrrrrrrpp", 6, 7)]
    #[case::a_race_that_came("pprrrrrrr", 2, 1)]
    fn the_change_is_found(#[case] all: &str, #[case] failing: usize, #[case] passing: usize) {
        assert_eq!(search(all).0, Next::Found { failing, passing });
    }

    #[rstest]
    #[case("FpF", Next::BothEndsFail(0, 2))]
    #[case("pFp", Next::NeitherEndFails(0, 2))]
    #[case("?F?", Next::TooFew)]
    fn ends_that_agree_give_no_answer(#[case] all: &str, #[case] end: Next) {
        assert_eq!(search(all).0, end);
    }

    #[test]
    fn a_bug_that_always_shows_takes_a_few_runs_more_than_the_halvings() {
        for fixed in 1..64 {
            let (end, runs) = search(&("F".repeat(fixed) + &"p".repeat(64 - fixed)));
            let (failing, passing) = (fixed - 1, fixed);
            assert_eq!(end, Next::Found { failing, passing });
            assert!(runs <= 13, "{runs} runs for {fixed}");
        }
    }
}
