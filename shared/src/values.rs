//! Named values: a descriptor's parameters, or a problem's sizes.

use std::{cmp::Ordering, collections::BTreeMap, fmt, ops::Deref, str::FromStr};

use indexmap::IndexMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::ids::{ContentHash, DescriptorId, ProblemId};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// Parses an unquoted value from a CSV cell or the command line, and infers its type.
    pub fn from_unquoted_text(text: &str) -> Self {
        let float = text.parse::<f64>().ok().filter(|float| float.is_finite());
        (text.parse().ok().map(Self::Int))
            .or(float.map(Self::from_spreadsheet))
            .or(text.to_lowercase().parse().ok().map(Self::Bool))
            .unwrap_or_else(|| Self::Text(text.into()))
    }

    /// Converts a whole number to an integer, because spreadsheets and data frames write 1024 as `1024.0` or
    /// `1.024E+03`.
    pub fn from_spreadsheet(float: f64) -> Self {
        if float.fract() == 0.0 && float.abs() < 1e15 { Self::Int(float as i64) } else { Self::Float(float) }
    }

    /// Returns the integer if the value is a whole float, and otherwise the value itself.
    pub fn to_canonical(&self) -> Self {
        match self {
            Self::Float(value) => Self::from_spreadsheet(*value),
            other => other.clone(),
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Bool(boolean) => Some(boolean.into()),
            Self::Int(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            Self::Text(_) => None,
        }
    }
}

/// Two values are equal if they serialise identically, as in ids: `0.0` differs from `-0.0`.
impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Int(left), Self::Int(right)) => left == right,
            (Self::Float(left), Self::Float(right)) => left.to_bits() == right.to_bits(),
            (Self::Text(left), Self::Text(right)) => left == right,
            _ => false,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(boolean) => boolean.fmt(f),
            Self::Int(integer) => integer.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Bool(boolean) => Ok(Self::Bool(boolean)),
            serde_json::Value::String(text) => Ok(Self::Text(text)),
            serde_json::Value::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_f64().filter(|_| number.is_f64()).map(Self::Float))
                .ok_or_else(|| de::Error::custom(format!("{number} exceeds the range of a signed 64-bit integer"))),
            _ => Err(de::Error::custom("expected a finite number, a string or a boolean")),
        }
    }
}

/// Named values. The user's order is preserved for display, and does not affect identity.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Values(pub IndexMap<String, Scalar>);

/// Defines a kind of [`Values`] that cannot be passed in place of another kind.
macro_rules! values_newtype {
    ($(#[$doc:meta])* $name:ident, $id:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name {
            values: Values,
        }

        impl $name {
            pub fn to_id(&self) -> $id {
                $id(self.values.to_hash().0)
            }
        }

        impl Deref for $name {
            type Target = Values;

            fn deref(&self) -> &Values {
                &self.values
            }
        }

        impl From<Values> for $name {
            fn from(values: Values) -> Self {
                Self { values }
            }
        }

        impl<S: Into<String>> FromIterator<(S, Scalar)> for $name {
            fn from_iter<I: IntoIterator<Item = (S, Scalar)>>(pairs: I) -> Self {
                Values::from_iter(pairs).into()
            }
        }

        impl FromStr for $name {
            type Err = ParseValuesError;

            fn from_str(text: &str) -> Result<Self, ParseValuesError> {
                text.parse::<Values>().map(Self::from)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.values.fmt(f)
            }
        }
    };
}

values_newtype!(
    /// One value for each tuning parameter.
    Descriptor,
    DescriptorId
);
values_newtype!(
    /// The sizes that a workload is tuned for.
    Problem,
    ProblemId
);

impl Problem {
    /// Returns the problem with each whole float as an integer. `4096` and `4096.0` are the same size.
    pub fn to_canonical(&self) -> Self {
        self.0.iter().map(|(name, value)| (name, value.to_canonical())).collect()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ParseValuesError {
    #[error("`{0}` has no value; write it as name=value, such as n=1024")]
    MissingValue(String),
    #[error("`{0}` is specified twice; a name can have only one value")]
    DuplicateName(String),
}

impl Values {
    /// Returns a hash that does not depend on the order of the names.
    pub fn to_hash(&self) -> ContentHash {
        ContentHash::from_identity(&self.0.iter().collect::<BTreeMap<_, _>>())
    }

    /// Returns whether `self` contains every entry of `other`. An integer `1` in `other` also matches `1.0`.
    pub fn contains_all(&self, other: &Self) -> bool {
        let is_equivalent = |own_value: &Scalar, other: &Scalar| {
            own_value == other
                || matches!(own_value, Scalar::Float(float) if Scalar::from_spreadsheet(*float) == *other)
        };
        other.0.iter().all(|(name, value)| self.0.get(name).is_some_and(|own_value| is_equivalent(own_value, value)))
    }

    /// Formats the values like `Display`, but returns an empty string instead of `-` if there are no values.
    pub fn to_string_or_empty(&self) -> String {
        if self.0.is_empty() { String::new() } else { self.to_string() }
    }

    /// Compares the values pairwise, with numbers in numeric order. This is the order for display.
    pub fn compare_values(&self, other: &Self) -> Ordering {
        let to_number = |value: &Scalar| value.as_f64().unwrap_or(0.0);
        let compare_values = |(left, right): (&Scalar, &Scalar)| {
            to_number(left).total_cmp(&to_number(right)).then_with(|| left.to_string().cmp(&right.to_string()))
        };
        let orderings =
            self.0.values().zip(other.0.values()).map(compare_values).chain([self.0.len().cmp(&other.0.len())]);
        orderings.into_iter().find(|ordering| ordering.is_ne()).unwrap_or_else(|| self.to_hash().cmp(&other.to_hash()))
    }
}

/// Collects `pairs` into a map. Returns an error for a duplicate name, which the map would silently overwrite.
pub fn collect_unique_pairs<V, M: FromIterator<(String, V)>>(pairs: Vec<(String, V)>) -> Result<M, ParseValuesError> {
    if let Some(name) = pairs.iter().map(|(name, _)| name).duplicates().next() {
        return Err(ParseValuesError::DuplicateName(name.clone()));
    }
    Ok(pairs.into_iter().collect())
}

/// Parses text such as `m=512,layout=NT`. A quoted value is always a string.
impl FromStr for Values {
    type Err = ParseValuesError;

    fn from_str(text: &str) -> Result<Self, ParseValuesError> {
        let parse_pair = |pair: &str| {
            let (name, value) = pair.split_once('=').ok_or_else(|| ParseValuesError::MissingValue(pair.into()))?;
            let quoted_text = value.trim().strip_circumfix('"', '"');
            Ok((
                name.trim().to_string(),
                quoted_text.map_or_else(|| Scalar::from_unquoted_text(value.trim()), |text| Scalar::Text(text.into())),
            ))
        };
        let mut in_quotes = false;
        let mut previous = ' ';
        let is_separator = |character: char| {
            in_quotes = if character == '"' { !in_quotes && previous == '=' } else { in_quotes };
            previous = if character == ' ' { previous } else { character };
            character == ',' && !in_quotes
        };
        let pairs = text.split(is_separator).filter(|pair| !pair.trim().is_empty()).map(parse_pair);
        collect_unique_pairs(pairs.collect::<Result<_, ParseValuesError>>()?)
    }
}

impl<S: Into<String>> FromIterator<(S, Scalar)> for Values {
    fn from_iter<I: IntoIterator<Item = (S, Scalar)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("-");
        }
        write!(
            f,
            "{}",
            self.0.iter().format_with(" ", |(name, value), write_item| write_item(&format_args!("{name}={value}")))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identity_ignores_order_but_not_type() {
        let hash_json = |json| serde_json::from_str::<Values>(json).unwrap().to_hash();
        assert_eq!(hash_json(r#"{"a": 1, "b": "x"}"#), hash_json(r#"{"b": "x", "a": 1}"#));
        assert_ne!(Scalar::Float(0.0), Scalar::Float(-0.0));
        assert!(
            ["1", "1.0", "\"1\"", "true"]
                .map(|json| ContentHash::from_identity(&serde_json::from_str::<Scalar>(json).unwrap()))
                .iter()
                .all_unique()
        );
    }

    #[test]
    fn parsing_accepts_quoted_commas_and_whole_floats_but_rejects_duplicates() {
        let parse_values = |text: &str| text.parse::<Values>();
        let stored: Values = serde_json::from_str(r#"{"name": "f<int, 8>", "alpha": 1.0, "disk": "3\""}"#).unwrap();
        assert!(stored.contains_all(&parse_values(r#"disk=3",name= "f<int, 8>",alpha=1.0"#).unwrap()));
        assert!(!stored.contains_all(&parse_values("alpha=true").unwrap()));
        assert_eq!(parse_values("n=1, n=2").unwrap_err(), ParseValuesError::DuplicateName("n".into()));
    }

    /// Stored rows are looked up by these ids, so the ids must never change.
    #[test]
    fn id_is_the_hash_of_sorted_json() {
        let values = Values::from_iter([("b", Scalar::Int(2)), ("a", Scalar::Float(0.5))]);
        assert_eq!(values.to_hash().0.as_bytes()[..], blake3::hash(br#"{"a":0.5,"b":2}"#).as_bytes()[..16]);
    }
}
