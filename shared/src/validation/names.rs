//! The rules for the names and labels that users choose.

use crate::measurement::Labels;

const MAX_NAME_BYTES: usize = 200;
const MAX_LABELS: usize = 800;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NameError {
    #[error("a name cannot be empty, or only dots and spaces")]
    Empty,
    #[error("the name has {0} bytes; the limit is {MAX_NAME_BYTES}")]
    TooLong(usize),
    #[error("a name cannot contain control characters")]
    ControlCharacter,
    #[error("there are {0} labels; the limit is {MAX_LABELS}")]
    TooManyLabels(usize),
}

pub fn check_name(name: &str) -> Result<(), NameError> {
    if name.trim_matches(['.', ' ']).is_empty() {
        Err(NameError::Empty)
    } else if name.len() > MAX_NAME_BYTES {
        Err(NameError::TooLong(name.len()))
    } else if name.contains(char::is_control) {
        Err(NameError::ControlCharacter)
    } else {
        Ok(())
    }
}

/// Validates the labels of a run, a node or a workload. A value may be empty.
pub fn check_labels(labels: &Labels) -> Result<(), NameError> {
    if labels.len() > MAX_LABELS {
        return Err(NameError::TooManyLabels(labels.len()));
    }
    for (name, value) in labels {
        check_name(name)?;
        if !value.is_empty() {
            check_name(value)?;
        }
    }
    Ok(())
}
