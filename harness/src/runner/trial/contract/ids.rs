//! Whether a driver may give a deleted volume's id to someone else's volume.

/// Two random ids, or two that come from names, differ over at least this many bytes.
const LEAST_RANDOM: usize = 6;

/// `ids` are sorted and distinct. One alone shows nothing.
pub fn are_random(ids: &[String]) -> bool {
    ids.len() > 1 && !ids.windows(2).any(|it| are_counted(&it[0], &it[1]))
}

fn are_counted(one: &str, next: &str) -> bool {
    let is_same = |it: &(u8, u8)| it.0 == it.1;
    let start = one.bytes().zip(next.bytes()).take_while(is_same).count();
    let end = (one.bytes().rev().zip(next.bytes().rev()))
        .take_while(is_same)
        .count();
    one.len().min(next.len()) < start + end + LEAST_RANDOM
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(&["vol-0a1b2c3d4e5f"], false)]
    #[case(&["volume-2", "volume-20"], false)]
    #[case(&["iqn.5f2c9a1e77:lun-10:a", "iqn.5f2c9a1e77:lun-9:a"], false)]
    #[case(&["vol-09f8e7d6c5b4", "vol-0a1b2c3d4e5f"], true)]
    #[case(&["host#pvc-1a2b3c4d##", "host#pvc-9f8e7d6caaaa##"], true)]
    fn ids_that_differ_in_a_few_bytes_are_not_random(#[case] ids: &[&str], #[case] expected: bool) {
        let ids = Vec::from_iter(ids.iter().map(|it| it.to_string()));
        assert_eq!(super::are_random(&ids), expected);
    }
}
