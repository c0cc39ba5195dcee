//! An invalid value in a file or a request, with its path.

use std::fmt::{
    Display, {self},
};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct ValidationError {
    /// The path of the value, such as `launch.0.grid`. It is empty if the input as a whole is invalid.
    pub path: String,
    pub message: String,
}

impl ValidationError {
    pub fn new(path: impl Into<String>, message: impl Display) -> Self {
        Self { path: path.into(), message: message.to_string() }
    }

    pub fn from_message(message: impl Display) -> Self {
        Self::new("", message)
    }
}

impl Display for ValidationError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { self.message.fmt(f) } else { write!(f, "{}: {}", self.path, self.message) }
    }
}

/// Converts any error to a [`ValidationError`] at a path.
pub trait ErrorPath<T> {
    fn at_path(self, path: impl Into<String>) -> Result<T, ValidationError>;
}

impl<T, E: Display> ErrorPath<T> for Result<T, E> {
    fn at_path(self, path: impl Into<String>) -> Result<T, ValidationError> {
        self.map_err(|error| ValidationError::new(path, error))
    }
}

/// Prefixes the path of a [`ValidationError`] with the path of the enclosing value.
pub trait NestedPath {
    fn prefix_path(self, parent: impl Display) -> Self;
}

impl<T> NestedPath for Result<T, ValidationError> {
    fn prefix_path(self, parent: impl Display) -> Self {
        self.map_err(|ValidationError { path, message }| {
            let separator = if path.is_empty() || path.starts_with('[') { "" } else { "." };
            ValidationError { path: format!("{parent}{separator}{path}"), message }
        })
    }
}

/// Returns an error with `message` at `path` unless `condition` holds.
pub fn require(condition: bool, path: impl Into<String>, message: impl Display) -> Result<(), ValidationError> {
    if condition { Ok(()) } else { Err(ValidationError::new(path, message)) }
}
