//! Collects a workload's files from the user's disk: sources, the headers that they include, and raw inputs.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Component, Path, PathBuf},
};

use benchfleet_shared::{
    device::{Backend, DeviceProperties},
    ids::FileHash,
    suggest::suggest_name,
    validation::{ErrorPath, ValidationError, require},
    values::Problem,
};
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use crate::{
    Bundle, MAX_FILE_BYTES,
    kernel::{Fill, Kernel},
};

/// The extensions of header files in `include_dirs`. Any other file is sent only if a source includes it by name.
const HEADER_EXTENSIONS: [&str; 14] =
    ["h", "hh", "hpp", "hxx", "cuh", "clh", "inl", "inc", "ipp", "tcc", "def", "cl", "cu", "hip"];

/// Resolves `.` and `..` lexically. A node receives copies instead of symbolic links, so paths resolve this way there.
fn normalize_path(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normalized, component| {
        match component {
            Component::ParentDir => drop(normalized.pop()),
            Component::CurDir => {}
            _ => normalized.push(component),
        }
        normalized
    })
}

/// Collects a workload's files from the user's disk.
pub(crate) struct FileCollector {
    directory: PathBuf,
    include_dirs: Vec<PathBuf>,
    file_hashes: BTreeMap<PathBuf, FileHash>,
    /// Whether a missing file is treated as an empty file.
    lenient: bool,
}

impl FileCollector {
    /// Creates a collector. `directory` is the absolute path of the directory that contains the workload file.
    pub fn new(directory: &Path, lenient: bool) -> Self {
        Self { directory: directory.into(), include_dirs: Vec::new(), file_hashes: BTreeMap::new(), lenient }
    }

    pub fn iter_missing_files(&self) -> impl Iterator<Item = &Path> {
        self.file_hashes
            .keys()
            .filter(|path| !path.exists())
            .map(|path| path.strip_prefix(&self.directory).unwrap_or(path))
    }

    pub fn add_kernel(&mut self, kernel: &Kernel, problems: &[Problem]) -> Result<(), ValidationError> {
        for (index, directory) in kernel.include_dirs.iter().enumerate() {
            self.include_dirs.push(self.resolve_path(directory).at_path(format!("include_dirs.{index}"))?);
        }
        for (index, directory) in
            self.include_dirs.clone().iter().enumerate().filter(|(_, directory)| directory.exists())
        {
            self.add_headers(directory).at_path(format!("include_dirs.{index}"))?;
        }
        for (key, source) in kernel.iter_sources() {
            for path in source.iter_paths() {
                let path = self.resolve_path(path).at_path(&key)?;
                self.add_source(path).at_path(&key)?;
            }
        }
        let device_values = DeviceProperties::get_defaults(Backend::Hip).to_values();
        for ((name, arg), problem) in kernel.args.iter().cartesian_product(problems) {
            let Some(Fill::File(raw_file)) = &arg.fill else { continue };
            let key = format!("args.{name}.fill");
            let file = raw_file.file.render(&[problem]).at_path(&key)?;
            let file_bytes = self.resolve_path(&file).and_then(|path| self.add_file(&path)).at_path(&key)?.len();
            let expected_bytes = arg.evaluate_length(name, &[problem, &device_values])? * arg.element.get_byte_size();
            require(
                file_bytes == expected_bytes || (self.lenient && file_bytes == 0),
                key,
                format!("`{file}` has {file_bytes} bytes, but the buffer has {expected_bytes}"),
            )?;
        }
        Ok(())
    }

    /// Adds `files`. A directory is added recursively, without its hidden files.
    pub fn add_files(&mut self, files: &[String]) -> Result<(), ValidationError> {
        for (index, relative_path) in files.iter().enumerate() {
            let key = format!("files.{index}");
            let root = self.resolve_path(relative_path).at_path(&key)?;
            for path in list_visible_files(&root).at_path(&key)? {
                self.add_file(&path).at_path(&key)?;
            }
        }
        Ok(())
    }

    pub fn resolve_path(&self, relative_path: &str) -> Result<PathBuf, ValidationError> {
        if relative_path.starts_with('/') {
            return Err(ValidationError::from_message(format!(
                "`{relative_path}` is an absolute path; use a path or symbolic link relative to the workload file"
            )));
        }
        let path = normalize_path(&self.directory.join(relative_path));
        if path.exists() || self.lenient {
            return Ok(path);
        }
        let siblings = path.parent().and_then(|directory| fs::read_dir(directory).ok()).into_iter().flatten().flatten();
        let siblings = siblings.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Err(ValidationError::from_message(format!(
            "`{relative_path}` does not exist; {}",
            suggest_name(&name, siblings)
        )))
    }

    fn add_file(&mut self, path: &Path) -> Result<Vec<u8>, ValidationError> {
        if self.lenient && !path.exists() {
            self.file_hashes.insert(path.into(), FileHash::from_content(&[]));
            return Ok(Vec::new());
        }
        let convert_io_error =
            |error: io::Error| ValidationError::from_message(format!("cannot read {}: {error}", path.display()));
        let metadata = fs::metadata(path).map_err(convert_io_error)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(ValidationError::from_message(format!(
                "{} is not a regular file, or exceeds the limit of {} MiB",
                path.display(),
                MAX_FILE_BYTES >> 20
            )));
        }
        let content = fs::read(path).map_err(convert_io_error)?;
        self.file_hashes.insert(path.into(), FileHash::from_content(&content));
        Ok(content)
    }

    fn add_headers(&mut self, directory: &Path) -> Result<(), ValidationError> {
        let is_header = |path: &PathBuf| {
            path.extension().is_some_and(|extension| {
                HEADER_EXTENSIONS.iter().any(|header_extension| extension == *header_extension)
            })
        };
        for path in list_visible_files(directory)?.into_iter().filter(is_header) {
            self.add_source(path)?;
        }
        Ok(())
    }

    /// Adds a source and every file that it may include, transitively. An include that is not found is left to the
    /// compiler: it is a system header, is inside a false preprocessor condition, or is a compile error.
    fn add_source(&mut self, path: PathBuf) -> Result<(), ValidationError> {
        let mut pending_paths = vec![path];
        while let Some(path) = pending_paths.pop() {
            if self.file_hashes.contains_key(&path) {
                continue;
            }
            let content = self.add_file(&path)?;
            let search_directories = path
                .parent()
                .into_iter()
                .chain([&self.directory].into_iter().chain(&self.include_dirs).map(AsRef::as_ref));
            let search_directories = search_directories.collect_vec();
            for name in String::from_utf8_lossy(&content).split(['\n', '\r']).filter_map(parse_include_directive) {
                if name.starts_with('/') {
                    return Err(ValidationError::from_message(format!(
                        "{} includes the absolute path {name}, which is not sent to the nodes; use `include_dirs`",
                        path.display()
                    )));
                }
                pending_paths.extend(
                    search_directories
                        .iter()
                        .map(|directory| normalize_path(&directory.join(name)))
                        .filter(|path| path.is_file()),
                );
            }
        }
        Ok(())
    }

    /// Returns the bundle and the local directory that its paths are relative to.
    pub fn into_bundle(self) -> (Bundle, PathBuf) {
        let iter_paths = || self.file_hashes.keys().chain(&self.include_dirs);
        let root = self.directory.ancestors().find(|root| iter_paths().all(|path| path.starts_with(root)));
        let root = root.expect("absolute paths have a common ancestor");
        let make_relative =
            |path: &Path| path.strip_prefix(root).expect("`root` is an ancestor of every collected path").to_path_buf();
        let files = self.file_hashes.iter().map(|(path, hash)| (make_relative(path), hash.clone())).collect();
        (Bundle { directory: make_relative(&self.directory), files }, root.into())
    }
}

fn list_visible_files(root: &Path) -> Result<Vec<PathBuf>, ValidationError> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_visible);
    let paths = entries.map_ok(|entry| entry.into_path()).filter_ok(|path| path.is_file());
    paths.try_collect().map_err(ValidationError::from_message)
}

fn parse_include_directive(line: &str) -> Option<&str> {
    let directive = line.trim_start_matches('\u{feff}').trim_start().strip_prefix('#')?.trim_start();
    let quoted = directive.strip_prefix("include")?.trim_start().strip_prefix(['"', '<'])?;
    quoted.split(['"', '>']).next()
}
