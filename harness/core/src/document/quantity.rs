//! Kubernetes' notation for sizes.

/// In bytes, rounded up.
pub fn parse_quantity(text: &str) -> Option<i64> {
    let is_number = |it: char| it.is_ascii_digit() || it == '.';
    let (number, suffix) = text.split_at(text.find(|it| !is_number(it)).unwrap_or(text.len()));
    let power =
        |suffixes: [&str; 6]| Some(suffixes.iter().position(|it| *it == suffix)? as i32 + 1);
    let binary = power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|n| 1024_f64.powi(n));
    let decimal = power(["k", "M", "G", "T", "P", "E"]).map(|n| 1000_f64.powi(n));
    let unit = match (suffix, binary.or(decimal)) {
        (_, Some(unit)) => unit,
        ("", _) => 1.0,
        ("m", _) => 0.001,
        _ => 10_f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let bytes = (number.parse::<f64>().ok()? * unit).ceil();
    (bytes < i64::MAX as f64).then_some(bytes as i64)
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("16Mi", Some(16 << 20))]
    #[case("1.5Gi", Some(3 << 29))]
    #[case("20M", Some(20_000_000))]
    #[case("2e7", Some(20_000_000))]
    #[case("1500m", Some(2))]
    #[case("4096", Some(4096))]
    #[case("1GB", None)]
    #[case("-1Gi", None)]
    #[case("Mi", None)]
    #[case("9Ei", None)]
    fn a_size_is_read_as_kubernetes_reads_it(#[case] text: &str, #[case] bytes: Option<i64>) {
        assert_eq!(super::parse_quantity(text), bytes);
    }
}
