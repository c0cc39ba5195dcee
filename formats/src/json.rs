//! Reads values from JSON that Python programs have written.

use std::borrow::Cow;

use benchfleet_shared::{validation::ValidationError, values::Scalar};
use regex_lite::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Deserialises `value`. An error names the path of the invalid value within it.
pub fn deserialize_value<T: DeserializeOwned>(value: &Value) -> Result<T, ValidationError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = if error.path().iter().len() == 0 { String::new() } else { error.path().to_string() };
        ValidationError::new(path, error.into_inner())
    })
}

/// Replaces `NaN` and `Infinity` outside strings with `null`. Python writes them, but they are not valid JSON.
pub fn replace_non_finite_numbers(text: &str) -> Cow<'_, str> {
    let token_pattern = Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).expect("the regular expression is valid");
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    token_pattern
        .replace_all(text, |captures: &Captures| captures.get(1).map_or("null", |string| string.as_str()).to_string())
}

/// Converts a parameter's value, which can be any Python object. `None` or a list is stored as its JSON text.
pub fn convert_parameter(value: &Value) -> Scalar {
    match deserialize_value(value) {
        Ok(Scalar::Float(float)) => Scalar::from_spreadsheet(float),
        scalar => scalar.unwrap_or_else(|_| Scalar::Text(value.to_string())),
    }
}
