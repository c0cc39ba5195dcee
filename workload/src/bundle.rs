//! The files that are sent with a workload: sources, the headers that they include, and raw inputs.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use benchfleet_shared::{
    ids::FileHash,
    validation::{ValidationError, require},
};
use serde::{Deserialize, Serialize};

pub const MAX_FILE_BYTES: usize = 512 << 20;
const MAX_FILES: usize = 20_000;

/// The files of a workload. Paths are relative to the closest common ancestor directory of all files, so a bundle does
/// not depend on the location of the checkout, and `../common/x.h` stays inside it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bundle {
    /// The directory that contains the workload file.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    pub files: BTreeMap<PathBuf, FileHash>,
}

impl Bundle {
    pub(crate) fn validate(&self) -> Result<(), ValidationError> {
        require(
            self.files.len() <= MAX_FILES,
            "include_dirs",
            format!("the workload has {} files; the limit is {MAX_FILES}", self.files.len()),
        )?;
        for path in self.files.keys().chain([&self.directory]) {
            let is_inside_root = path.components().all(|component| matches!(component, Component::Normal(_)));
            if !is_inside_root {
                let message =
                    format!("`{}` is not a normalised path inside the bundle's root directory", path.display());
                return Err(ValidationError::new("bundle", message));
            }
        }
        Ok(())
    }

    /// Returns `path` relative to the bundle's root. Fails if any component of `path` leaves the root.
    pub(crate) fn resolve_path(&self, path: &str) -> Result<PathBuf, ValidationError> {
        let apply_component = |mut normalized: PathBuf, component| match component {
            Component::Normal(name) => Some(normalized.join(name)),
            Component::CurDir => Some(normalized),
            Component::ParentDir => normalized.pop().then_some(normalized),
            Component::RootDir | Component::Prefix(_) => None,
        };
        let resolved = Path::new(path).components().try_fold(self.directory.clone(), apply_component);
        resolved
            .ok_or_else(|| ValidationError::from_message(format!("`{path}` is outside the workload's root directory")))
    }

    pub(crate) fn check_contains_file(&self, path: &str) -> Result<(), ValidationError> {
        let is_bundled = self.resolve_path(path).is_ok_and(|path| self.files.contains_key(&path));
        if is_bundled {
            Ok(())
        } else {
            Err(ValidationError::from_message(format!("`{path}` is not in the workload's bundle")))
        }
    }
}
