//! Parsers for option values.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use anyhow::{Context, Result};
use benchfleet_shared::validation::{NameError, check_name};
use clap::builder::RangedI64ValueParser;
use jiff::{Span, SpanRelativeTo};

pub fn build_range_parser(maximum: u32) -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..=i64::from(maximum))
}

pub fn parse_name(text: &str) -> Result<String, NameError> {
    check_name(text).map(|()| text.into())
}

pub fn parse_address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.next().context("the host name resolves to no address")
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = duration.and_then(Duration::try_from).ok();
    let valid_range = Duration::from_secs(1)..=Duration::from_hours(24 * 365);
    duration
        .filter(|duration| valid_range.contains(duration))
        .context("expected a duration between 1s and 365d, such as 90s, 2h or 30d")
}

pub type LabelPairs = Vec<(String, String)>;

/// Parses a list of labels. A comma is a separator only before `NAME=`, because values such as device classes and
/// compiler flags contain commas.
pub fn parse_labels(text: &str) -> Result<LabelPairs> {
    let is_label_name = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|character| character.is_alphanumeric() || "._-/".contains(character))
    };
    let mut pairs: Vec<(&str, String)> = Vec::new();
    for segment in text.split(',') {
        let pair = segment.split_once('=').filter(|(name, _)| pairs.is_empty() || is_label_name(name.trim()));
        match pair {
            Some((name, value)) => pairs.push((name.trim(), value.into())),
            None => pairs.last_mut().context("expected a label of the form name=value")?.1.extend([",", segment]),
        }
    }
    pairs.into_iter().map(|(key, value)| Ok((parse_name(key)?, value.trim().into()))).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    #[test]
    fn commas_separate_labels_but_are_preserved_within_values() {
        for (input, expected) in [
            ("rack=a, example.com/cooling = water", "rack: a|example.com/cooling: water"),
            ("class=MI250X (gfx90a, 104 CU, 64 GiB),node=n", "class: MI250X (gfx90a, 104 CU, 64 GiB)|node: n"),
            ("flags=-O2,-march=native", "flags: -O2,-march=native"),
        ] {
            assert_eq!(
                super::parse_labels(input).unwrap().iter().map(|(name, value)| format!("{name}: {value}")).join("|"),
                expected
            );
        }
        assert!(super::parse_labels("rack").is_err());
    }
}
